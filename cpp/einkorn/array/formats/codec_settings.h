// The settings of codecs that matter only for writing, such as a level.
//
// A new array must give valid ones. Those that another program has stored never keep an array from
// being read.
#pragma once

#include "einkorn/json/members.h"

namespace einkorn::arrays {

// Checks such a setting of the codec with this numcodecs or N5 name, and fills `fallback` in.
int fill_in_setting(std::string_view codec, Json& settings, std::string_view name, int fallback);

// Takes a stored codec or a list of them, in any format's form. It takes numbers out of quotes, and
// makes each setting for writing the nearest valid one.
void mend_codecs(Json& codecs);

}  // namespace einkorn::arrays
