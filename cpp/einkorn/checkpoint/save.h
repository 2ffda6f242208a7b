// Stores a checkpoint whole or not at all, from any number of hosts that share only the store.
//
// Host 0 makes up the name of a data folder, and tells it to each host that asks (joining.h). Each
// host writes its chunks there, and then its receipt. Once it has every receipt, host 0 writes the
// manifest, on the condition that the old one is unchanged. That one write makes the checkpoint
// exist, so any host may die at any moment.
//
// Under a claim, host 0 checks it just before that write and again after it. So a successor finds
// the data folder of any save that may yet land, and no save that lands later reports success.
#pragma once

#include <functional>
#include <memory>

#include "einkorn/checkpoint/claim.h"
#include "einkorn/checkpoint/snapshot.h"

namespace einkorn::checkpoint {

struct SaveOptions {
  bool overwrite = false;
  // How long a host that has nothing left to do waits for news of the others.
  double timeout_seconds = 600;
  // If the folder is a step of a directory. `before` then takes the claim, and heeds `overwrite`.
  std::shared_ptr<Claim> claim = nullptr;
  // Host 0 calls these: before any host has written data, and once the checkpoint is whole.
  std::function<void()> before = nullptr;
  std::function<void()> after = nullptr;
};

// What one host knows of its tree, besides the arrays.
struct Description {
  Json tree;    // Host 0's is stored.
  Json states;  // Each host's are stored.
  // These are needed only with several hosts.
  Json values;                     // The plain ones, by leaf.
  Json outline;                    // Whatever else must be the same on all hosts.
  Json agreed;                     // Digests, as for an Agreement.
  Json metadata = Json::object();  // Host 0's strings are stored.
};

// Finishes the snapshot and returns. The future is done when the whole checkpoint is durable. A
// process begins no save while its last one to that folder is running.
Future<Done> save(const KvStore& folder, std::shared_ptr<Snapshot> snapshot,
                  Description description, SaveOptions options);
// The same for a finished snapshot, on this thread. Returns the data folder.
std::string save_now(const KvStore& folder, std::shared_ptr<Snapshot> snapshot,
                     Description description, SaveOptions options);

// Runs a save of any format in the background, as a write that the process answers for. `work` is
// dropped before the future is done.
Future<Done> start_saving(std::function<void()> work);

}  // namespace einkorn::checkpoint
