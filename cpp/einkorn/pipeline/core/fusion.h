#pragma once

#include <span>
#include <vector>

#include "einkorn/pipeline/core/op.h"

namespace einkorn {

// Covers a chain of ops with the fusions that they offer, from the left. An op that is left alone
// comes back with a count of 1.
std::vector<Fusion> fuse_chain(std::span<const OpPtr> chain);

}  // namespace einkorn
