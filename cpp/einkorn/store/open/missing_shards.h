// Notices the gaps in sets of files with names like "train-00001-of-00003".
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

namespace einkorn {

// The path of a shard that `paths` lacks, of a set of which it has others. People choose subsets,
// so only a shard for whose name `is_wanted` holds can be missing. A set may count from 0 or from
// 1, and may be spread over folders. Where a subset leaves that open, `exists` is asked for a path,
// if it is given.
std::optional<std::string> find_missing_shard(
    std::span<const std::string> paths, const std::function<bool(const std::string&)>& is_wanted,
    const std::function<bool(const std::string&)>& exists);

}  // namespace einkorn
