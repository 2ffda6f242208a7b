// What differs between the hosts of a save.
//
// Each host has its own copy of a plain value, and of an array that does not span hosts. Host 0
// stores its copies and their digests. Any other host stores those of its copies that differ, and
// names them in its receipt.
#pragma once

#include <map>

#include "einkorn/checkpoint/manifest.h"
#include "einkorn/checkpoint/snapshot.h"

namespace einkorn::checkpoint {

// The digests of this host's copies, by leaf. `values` has the plain ones, by leaf. It blocks.
Json digest_copies(const Snapshot& snapshot, const Json& values);

// Drops the arrays that equal host 0's from the snapshot, and returns what a receipt says of the
// copies that do not. Throws if only one of the two hosts has some leaf.
Json keep_differences(Snapshot& snapshot, const Json& values, const Json& host_0_digests);

// The leaves that a receipt's `own` names.
std::vector<std::string> leaves_in(const Json& own);
// Puts the arrays of a receipt's `own` in place of host 0's, and returns its plain values by leaf.
Json apply_differences(const Json& own, int host, Manifest& manifest);

// Some parts of arrays are held by several hosts which do not know of each other, and must agree.
class Agreement {
 public:
  // `digests` is by the name of the part. Throws if one differs from an earlier host's.
  void add(int host, const Json& digests);

 private:
  std::map<std::string, std::pair<int, Json>> first_;
};

}  // namespace einkorn::checkpoint
