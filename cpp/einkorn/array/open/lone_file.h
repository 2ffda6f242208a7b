// A place that is given for an array or a group may be one file, such as a zip file. Calls block.
#pragma once

#include "einkorn/kvstore/kvstore.h"

namespace einkorn::arrays {

struct LoneFile {
  KvStore file;
  Buffer start;  // Its first bytes.
};

// The file that has the folder's name, if there is one.
std::optional<LoneFile> find_lone_file(const KvStore& folder);

// The top of the zip file or, if that has nothing but one folder, the folder. Nothing for a file of
// another kind.
std::optional<KvStore> enter_zip(const LoneFile& found);

// `folder` or, if its name ends in ".zip" and it is such a file, what is in that.
KvStore through_named_zip(const KvStore& folder);

}  // namespace einkorn::arrays
