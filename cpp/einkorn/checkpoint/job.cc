#include "einkorn/checkpoint/job.h"

#include <fmt/core.h>

#include <filesystem>

#include "einkorn/checkpoint/poll_deadline.h"
#include "einkorn/checkpoint/steps.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn::checkpoint {
namespace {

void check_order(const KvStore& directory, Index step, Index highest, bool overwrite) {
  if (step < highest) {
    throw ConflictError(fmt::format(
        "step {} is below step {} of {}, which the next resume would take instead; to go back, "
        "call rollback with the step that was restored",
        step, highest, directory.describe("")));
  }
  if (step == highest && !overwrite) refuse_existing(step_folder(directory, step));
}

}  // namespace

void Job::admit(Index step, bool overwrite) const {
  if (ceiling_ >= 0 && step > ceiling_) return;
  const StepFolders folders(directory());
  try {
    if (const auto theirs = folders.orbax_steps(step); !theirs.empty()) {
      throw ConflictError(
          fmt::format("step {} is not above {}, which Orbax saved and which is never replaced or "
                      "removed; save a higher "
                      "step, or to another directory",
                      step, directory().describe(theirs.rbegin()->second)));
    }
    check_order(directory(), step, folders.highest(), overwrite);
  } catch (const Error&) {
    // Those steps may be a successor's.
    claim_->check();
    throw;
  }
}

void Job::add_housekeeping(SaveOptions& options, Index step) {
  ceiling_ = step;
  const auto counted = std::make_shared<Steps>();
  options.claim = claim_;
  options.before = [self = shared_from_this(), counted, step, overwrite = options.overwrite] {
    *counted = self->prepare(step, overwrite);
  };
  options.after = [self = shared_from_this(), counted, step] {
    self->retire(step, std::move(*counted));
  };
}

Job::Steps Job::prepare(Index step, bool overwrite) {
  std::optional<Steps> known = exchange_counted(std::nullopt);
  if (!claim_->take() && known) {
    if (!overwrite && step_counts(directory(), step)) {
      refuse_existing(step_folder(directory(), step));
    }
    return std::move(*known);
  }
  Steps counted;
  std::vector<Index> unfinished;
  const StepFolders folders(directory());
  exchange_trials(folders.trials());
  for (const auto& [other, counts] : folders.survey()) {
    counts ? void(counted.insert(other)) : unfinished.push_back(other);
  }
  // The job before this one may have finished a save since the step was admitted.
  if (!counted.empty() && *counted.rbegin() >= step) {
    ceiling_ = *counted.rbegin();
    check_order(directory(), step, ceiling_, overwrite);
  }
  remove_steps(unfinished, [step](Index other) { return other == step; });
  return counted;
}

void Job::retire(Index step, Steps counted) {
  // Any higher ones were removed by hand, or the step would not have been admitted.
  counted.erase(counted.upper_bound(step), counted.end());
  counted.insert(step);
  std::vector<Index> old;
  while (keep_ && counted.size() > *keep_) old.push_back(counted.extract(counted.begin()).value());
  remove_steps(old, [](Index) { return false; });
  // A trial takes less time than a save, so these are those of killed processes.
  for (const std::string& name : exchange_trials({}))
    directory().store->remove(directory().path + name, {});
  exchange_counted(std::move(counted));
}

void Job::rollback(Index step, int host, double timeout_seconds) {
  ceiling_ = -1;
  exchange_counted(std::nullopt);
  if (const auto theirs = StepFolders(directory()).orbax_steps(step);
      !theirs.empty() && theirs.rbegin()->first > step) {
    throw UnsupportedError(
        fmt::format("cannot roll back to step {}: {} was saved by Orbax, and is never removed; "
                    "move it away first",
                    step, directory().describe(theirs.rbegin()->second)));
  }
  if (host == 0) {
    claim_->take();
    std::vector<Index> higher;
    for (const auto& entry : StepFolders(directory()).survey()) {
      if (entry.first > step) higher.push_back(entry.first);
    }
    return remove_steps(higher, [](Index) { return true; });
  }
  for (const PollDeadline deadline(directory(), timeout_seconds);;) {
    claim_->check();
    if (StepFolders(directory()).highest() <= step) return;
    if (deadline.pause()) continue;
    throw TimeoutError(
        fmt::format("host 0 did not roll {} back within {} s; every host must call "
                    "rollback",
                    directory().describe(""), timeout_seconds));
  }
}

void Job::remove_steps(const std::vector<Index>& steps,
                       const std::function<bool(Index)>& spared) const {
  const int threads = directory().store->is_remote() ? 8 : 1;
  // Only what was there before the token is proved may go: anything later is a successor's.
  std::vector<Remains> remains(steps.size());
  awaiting_for(steps.size(), threads, [&](std::size_t i) {
    remains[i] = Remains::find(step_folder(directory(), steps[i]));
  });
  std::vector<std::string> names;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for (const std::string& data : remains[i].data) names.push_back(step_name(steps[i]) + data);
  }
  if (names.empty() && !steps.empty()) claim_->check();
  claim_->abandon(names);
  awaiting_for(steps.size(), threads, [&](std::size_t i) {
    const KvStore folder = step_folder(directory(), steps[i]);
    // What a link leads to may be another run's, so only the link goes.
    const std::string path = folder.path.substr(0, folder.path.size() - 1);
    if (std::error_code error;
        folder.store->is_local() && std::filesystem::is_symlink(path, error)) {
      if (!remains[i].manifest.empty()) remove_file(path);
      return;
    }
    if (!spared(steps[i])) remove_subfolder(folder, joining_folder);
    remains[i].remove_from(folder);
  });
}

std::optional<Job::Steps> Job::exchange_counted(std::optional<Steps> steps) {
  const std::lock_guard lock(mutex_);
  return std::exchange(counted_, std::move(steps));
}

std::vector<std::string> Job::exchange_trials(std::vector<std::string> names) {
  const std::lock_guard lock(mutex_);
  return std::exchange(trials_, std::move(names));
}

}  // namespace einkorn::checkpoint
