// A directory with a checkpoint for each of some steps. Any number of jobs may read it, and the
// newest may change it (claim.h). Calls block.
#pragma once

#include <map>

#include "einkorn/checkpoint/manifest.h"

namespace einkorn::checkpoint {

// With its "/".
std::string step_name(Index step);
inline KvStore step_folder(const KvStore& directory, Index step) {
  return directory.subfolder(step_name(step));
}

// The folders that a directory had when it was listed. A step counts if its checkpoint is whole and
// has not been abandoned.
class StepFolders {
 public:
  explicit StepFolders(KvStore directory);

  // Whether each counts.
  std::map<Index, bool> survey() const;
  // The highest step that counts, or -1.
  Index highest() const;
  // The steps within these bounds that Orbax has finished, with their folders.
  std::multimap<Index, std::string> orbax_steps(Index least, Index most = INT64_MAX) const;
  // Spares that call a look at these.
  void pass_over(const std::set<Index>& steps);
  // The empty objects on which processes are trying an S3 server's conditions, or were when they
  // were killed.
  const std::vector<std::string>& trials() const { return trials_; }

 private:
  KvStore directory_;
  std::vector<std::string> trials_;
  std::vector<Index> steps_;
  // Every folder whose name ends in a number.
  std::multimap<Index, std::string> numbered_;
};

// The steps that count and those that Orbax has finished, in rising order.
std::vector<Index> list_steps(const KvStore& directory);
bool step_counts(const KvStore& directory, Index step);
// The folder that has the step, or would have.
KvStore locate_step(const KvStore& directory, Index step);
// These throw a NotFoundError that says what is there instead.
Found open_step(const KvStore& directory, Index step);
Found open_checkpoint(const KvStore& place);

}  // namespace einkorn::checkpoint
