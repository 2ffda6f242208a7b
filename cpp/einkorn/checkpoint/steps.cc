#include "einkorn/checkpoint/steps.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "einkorn/checkpoint/claim.h"
#include "einkorn/checkpoint/zarr_reader.h"
#include "einkorn/store/posix/file_lock.h"
#include "einkorn/store/waiting.h"

namespace einkorn::checkpoint {
namespace {

int looks_at_once(const KvStore& directory) { return directory.store->is_remote() ? 32 : 1; }

bool counts(const KvStore& directory, Index step, const std::set<std::string>& abandoned) {
  const std::string name = step_name(step);
  const KvStore folder = directory.subfolder(name);
  const auto suspect = abandoned.lower_bound(name);
  if (suspect == abandoned.end() || !suspect->starts_with(name)) {
    return folder.open_value(manifest_key) != nullptr;
  }
  try {
    const Json manifest = read_sealed(folder, manifest_key);
    return !manifest.is_null() &&
           !abandoned.contains(name + string_member(manifest, "data", "") + "/");
  } catch (const CorruptDataError&) {
    // Whoever restores it must hear that it is damaged.
    return true;
  }
}

}  // namespace

std::string step_name(Index step) { return fmt::format("step_{}/", step); }

StepFolders::StepFolders(KvStore directory) : directory_(std::move(directory)) {
  for (std::string& name : directory_.list_prefix("", Listing::shallow)) {
    if (directory_.store->is_remote() && name.ends_with(lock_suffix)) trials_.push_back(name);
    if (name.size() < 2 || !name.ends_with('/')) continue;
    const std::size_t digits = name.find_last_not_of("0123456789", name.size() - 2) + 1;
    Index step = -1;
    std::from_chars(name.data() + digits, name.data() + name.size(), step);
    if (step < 0 || (digits > 0 && name[digits - 1] != '_')) continue;
    if (name == step_name(step)) steps_.push_back(step);
    numbered_.emplace(step, std::move(name));
  }
  std::ranges::sort(steps_);
}

std::map<Index, bool> StepFolders::survey() const {
  const std::set<std::string> abandoned = read_abandoned(directory_);
  std::vector<std::pair<Index, bool>> found(steps_.size());
  awaiting_for(found.size(), looks_at_once(directory_), [&](std::size_t i) {
    found[i] = {steps_[i], counts(directory_, steps_[i], abandoned)};
  });
  return {found.begin(), found.end()};
}

Index StepFolders::highest() const {
  const std::set<std::string> abandoned = read_abandoned(directory_);
  const auto found = std::find_if(steps_.rbegin(), steps_.rend(),
                                  [&](Index step) { return counts(directory_, step, abandoned); });
  return found == steps_.rend() ? -1 : *found;
}

void StepFolders::refuse_orbax(Index least) const {
  const std::vector<std::pair<Index, std::string>> high(numbered_.begin(),
                                                        numbered_.upper_bound(least));
  awaiting_for(high.size(), looks_at_once(directory_), [&](std::size_t i) {
    if (!is_orbax_checkpoint(directory_.subfolder(high[i].second))) return;
    throw UnsupportedError(fmt::format(
        "{} is step {} of a run that Orbax saved, which a Manager neither reads nor removes; "
        "restore it with Orbax, and save to another directory or a higher step",
        directory_.describe(high[i].second), high[i].first));
  });
}

std::vector<Index> list_steps(const KvStore& directory) {
  const StepFolders folders(directory);
  std::vector<Index> steps;
  for (const auto& [step, is_counted] : folders.survey()) {
    if (is_counted) steps.push_back(step);
  }
  folders.refuse_orbax(steps.empty() ? 0 : steps.back());
  return steps;
}

bool step_counts(const KvStore& directory, Index step) {
  return step_folder(directory, step).open_value(manifest_key) != nullptr &&
         counts(directory, step, read_abandoned(directory));
}

ReaderPtr open_step(const KvStore& directory, Index step) {
  const KvStore folder = step_folder(directory, step);
  std::optional<Manifest> manifest = Manifest::find(folder);
  if (!manifest) refuse_missing(folder);
  if (read_abandoned(directory).contains(step_name(step) + manifest->data_folder)) {
    throw NotFoundError(fmt::format(
        "there is no checkpoint at {}: a rollback or a later save has abandoned the one there",
        folder.describe("")));
  }
  return make_zarr_reader(folder, std::move(*manifest));
}

}  // namespace einkorn::checkpoint
