// The redo journal of one folder of files: where its parts lie. docs/transactions.md has the
// protocol. Every name ends in ".__lock", so that neither TensorStore nor einkorn lists it.
//
// A commit has a leader, the journal that holds its decision, and may span further journals. It
// belongs to whoever holds its owner lock: its writer, or after that one's death, anyone.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "einkorn/store/journal/options.h"

namespace einkorn {

struct Journal {
  std::string root() const { return folder + ".einkorn.__lock/"; }

  // The marker of the one commit that may change this folder now. Readers and writers wait for it.
  std::string pending() const { return root() + "pending.__lock"; }
  // Random digits that each commit changes. Only a folder with readers of several keys has it, and
  // the journal of any other goes when its commit does.
  std::string counter() const { return root() + "counter.__lock"; }
  std::string disputes() const { return root() + "disputes.__lock/"; }

  // For FileLock. The gate is held exclusively to add a commit's folder or to publish its marker.
  std::string gate(Locking locking) const {
    return root() + (locking == Locking::system ? "gate" : "turn");
  }
  std::string owner(const std::string& id) const { return root() + id + ".owner"; }

  std::string staging(const std::string& id) const { return root() + id + ".__lock/"; }
  // Where the marker waits until it is published.
  std::string marker(const std::string& id) const { return staging(id) + "marker.__lock"; }
  std::string record(const std::string& id) const { return staging(id) + "record.__lock"; }
  std::string staged(const std::string& id, std::size_t number) const {
    return staging(id) + std::to_string(number) + ".__lock";
  }
  // Only in the leader: the other journals, and the empty file whose creation commits them all.
  std::string members(const std::string& id) const { return staging(id) + "members.__lock"; }
  std::string decision(const std::string& id) const { return staging(id) + "committed.__lock"; }

  // `recheck` is as for open_if_present.
  bool is_busy(bool recheck) const;
  bool has_disputes(bool recheck) const;
  bool has_counter() const;
  bool is_committed(const std::string& id) const;

  std::string read_counter(bool recheck) const;
  void write_counter() const;
  // Exclusively. The lock's file stays if the journal does.
  LockOptions gate_options(const FileStoreOptions& options) const;

  // The same for every path to the folder, and in the same order on every machine.
  std::pair<std::uint64_t, std::uint64_t> rank() const;

  std::string folder;
};

// Those of the folders above a key, from the innermost out. Folders in `seen` are passed over,
// and the others added to it.
std::vector<Journal> find_journals_above(const std::string& key, bool recheck,
                                         std::set<std::string>* seen = nullptr);

}  // namespace einkorn
