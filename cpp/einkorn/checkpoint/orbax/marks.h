// The files by which a folder is known to be Orbax's, and its save to have finished. Calls block.
#pragma once

#include "einkorn/checkpoint/reader.h"

namespace einkorn::checkpoint::orbax {

// In the outermost folder.
inline constexpr const char* step_metadata_key = "_CHECKPOINT_METADATA";
inline constexpr const char* success_key = "commit_success.txt";
// In a tree's item.
inline constexpr const char* tree_metadata_key = "_METADATA";
inline constexpr const char* strings_key = "_strings.json";
inline constexpr const char* array_metadata_key = "array_metadatas/process_0";

enum class State : std::uint8_t { absent, unfinished, finished };

// The folder is a step's, or an item's.
State find_state(const KvStore& folder);

}  // namespace einkorn::checkpoint::orbax
