// Stored arrays in a saved pipeline: {"url": ...}, and for a view a "transform" too. That is all
// that a file can say, so it can name no credentials and cannot have an array created or deleted.
#pragma once

#include "einkorn/array/core/array.h"
#include "einkorn/base/element.h"

namespace einkorn {

// Nothing if no URL leads to it, as for one in memory or in a transaction. It blocks.
std::optional<Dict> describe_array(const arrays::Array& array);
// For reading only. It blocks.
arrays::Array open_described_array(const Dict& description);

}  // namespace einkorn
