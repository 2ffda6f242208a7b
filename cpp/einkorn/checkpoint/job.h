// One host's side of a job that saves its steps to a directory. Only host 0 removes anything.
//
// As no other job may change the directory, host 0 looks through it once, and then remembers what
// it has done. So a save costs the same however many steps are kept.
//
// Calls block. Make each after the last save is done.
#pragma once

#include <mutex>

#include "einkorn/checkpoint/claim.h"
#include "einkorn/checkpoint/save.h"

namespace einkorn::checkpoint {

class Job : public std::enable_shared_from_this<Job> {
 public:
  Job(const KvStore& directory, std::optional<std::size_t> keep)
      : claim_(std::make_shared<Claim>(directory)), keep_(keep) {}

  const KvStore& directory() const { return claim_->directory(); }

  // Throws if the step is below the highest, or is the highest and may not be overwritten, as
  // one of Orbax's never may. It claims nothing.
  void admit(Index step, bool overwrite) const;
  // Makes a save of `step` clear away unfinished checkpoints before it begins. Once it is whole, it
  // removes all but the `keep` highest steps.
  void add_housekeeping(SaveOptions& options, Index step);
  // Host 0 abandons every higher step at once, and then removes them. The others wait for that.
  void rollback(Index step, int host, double timeout_seconds);

 private:
  using Steps = std::set<Index>;

  Steps prepare(Index step, bool overwrite);
  void retire(Index step, Steps counted);
  // The hosts that are to save `spared` may be asking there already.
  void remove_steps(const std::vector<Index>& steps,
                    const std::function<bool(Index)>& spared) const;
  std::optional<Steps> exchange_counted(std::optional<Steps> steps);
  std::vector<std::string> exchange_trials(std::vector<std::string> names);

  std::shared_ptr<Claim> claim_;
  std::optional<std::size_t> keep_;
  // No step that counts is higher, unless it is negative.
  std::atomic<Index> ceiling_{-1};
  // A save that was cancelled may still be running.
  std::mutex mutex_;
  // The steps that count. Nothing while a save runs, and after one has failed.
  std::optional<Steps> counted_;
  std::vector<std::string> trials_;  // As StepFolders gave them before a save.
};

}  // namespace einkorn::checkpoint
