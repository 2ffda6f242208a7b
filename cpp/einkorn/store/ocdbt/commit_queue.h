// Commits to an OCDBT store. Those of one process that are waiting become one version, so that many
// writers share its files, its syncs and its one conditional write. Any thread may call this.
#pragma once

#include "einkorn/store/atomic_store.h"
#include "einkorn/store/ocdbt/tree_writer.h"

namespace einkorn::ocdbt {

// One handle's way of writing.
struct Writer {
  DatabasePtr database;
  std::string store;  // Equal for the handles of one store.
  // Equal for those of them whose commits may be made by any one.
  std::string manner;
  FileOptions files;
  Config config_if_new;
  // Throws if the store is not as the handle expects.
  std::function<void(const Config&)> check;
};

struct KeyChange {
  std::string key;
  NewValue value{};
  std::optional<Place> place{};  // Of a value that is in a data file already.
  std::optional<Generation> if_equal{};
};

struct Commit {
  std::vector<KeyChange> changes;
  // Called on another thread, for the version that the commit would follow. It may throw.
  std::function<void(const Version&)> check = nullptr;
};

struct Outcome {
  // The changes whose conditions failed. If there are any, nothing was changed.
  std::vector<std::size_t> refused;
  std::vector<Generation> generations;
};

// Blocks until the commit is durable. After Ctrl-C, it may still land.
Outcome make_commit(std::shared_ptr<const Writer> writer, Commit commit);

// While the result lives, this process begins no commit to that store.
std::shared_ptr<void> hold_commits(const std::string& store);

}  // namespace einkorn::ocdbt
