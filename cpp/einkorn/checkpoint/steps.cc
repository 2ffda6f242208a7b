#include "einkorn/checkpoint/steps.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "einkorn/checkpoint/claim.h"
#include "einkorn/checkpoint/orbax/marks.h"
#include "einkorn/checkpoint/orbax/orbax_reader.h"
#include "einkorn/checkpoint/safetensors/folder.h"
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

[[noreturn]] void refuse_missing(const KvStore& place) {
  const KvStore folder = place.subfolder("");
  std::string why = fmt::format("it has no {}, so no save to it has finished", manifest_key);
  if (safetensors::names_file(place.path)) {
    throw NotFoundError(
        fmt::format("there is no checkpoint at {}: no such file exists", place.describe("")));
  }
  if (!place.path.empty() && !place.path.ends_with('/') && place.store->open(place.path)) {
    throw NotFoundError(
        fmt::format("there is no checkpoint at {}: it is a file, and not of safetensors; the other "
                    "formats are folders",
                    place.describe("")));
  }
  if (folder.open_value(claim_key)) {
    why = "it is a Manager's directory; call Manager(directory).restore(), or name a step's folder";
  } else if (orbax::find_state(folder) == orbax::State::unfinished) {
    why = "Orbax has begun a save there, and has not finished it";
  } else if (const auto names = safetensors::list_weights(folder); !names.empty()) {
    why = fmt::format("it has {}{}, and no {}; to read one file, name it", quote(names[0], 200),
                      names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "",
                      safetensors::index_name);
  }
  throw NotFoundError(fmt::format("there is no checkpoint at {}: {}", folder.describe(""), why));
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

void StepFolders::pass_over(const std::set<Index>& steps) {
  for (const Index step : steps) numbered_.erase(step);
}

std::multimap<Index, std::string> StepFolders::orbax_steps(Index least, Index most) const {
  std::vector<std::pair<Index, std::string>> found(numbered_.lower_bound(least),
                                                   numbered_.upper_bound(most));
  awaiting_for(found.size(), looks_at_once(directory_), [&](std::size_t i) {
    const KvStore folder = directory_.subfolder(found[i].second);
    if (folder.open_value(manifest_key) || orbax::find_state(folder) != orbax::State::finished)
      found[i].first = -1;
  });
  std::erase_if(found, [](const auto& step) { return step.first < 0; });
  return {found.begin(), found.end()};
}

std::vector<Index> list_steps(const KvStore& directory) {
  StepFolders folders(directory);
  std::set<Index> steps;
  for (const auto& [step, is_counted] : folders.survey()) {
    if (is_counted) steps.insert(step);
  }
  folders.pass_over(steps);
  for (const auto& entry : folders.orbax_steps(0)) steps.insert(entry.first);
  return {steps.begin(), steps.end()};
}

bool step_counts(const KvStore& directory, Index step) {
  return step_folder(directory, step).open_value(manifest_key) != nullptr &&
         counts(directory, step, read_abandoned(directory));
}

KvStore locate_step(const KvStore& directory, Index step) {
  if (step_counts(directory, step)) return step_folder(directory, step);
  const auto theirs = StepFolders(directory).orbax_steps(step, step);
  if (theirs.size() > 1) {
    throw InvalidArgumentError(
        fmt::format("{} and {} are both step {}; restore the one that is meant by its path",
                    directory.describe(theirs.begin()->second), theirs.rbegin()->second, step));
  }
  return theirs.empty() ? step_folder(directory, step)
                        : directory.subfolder(theirs.begin()->second);
}

Found open_step(const KvStore& directory, Index step) {
  const KvStore folder = step_folder(directory, step);
  std::optional<Manifest> manifest = Manifest::find(folder);
  if (manifest && !read_abandoned(directory).contains(step_name(step) + manifest->data_folder)) {
    return {std::string(default_format), make_zarr_reader(folder, std::move(*manifest))};
  }
  if (ReaderPtr theirs = orbax::open_orbax(locate_step(directory, step)))
    return {orbax::format_name, std::move(theirs)};
  if (!manifest) refuse_missing(folder);
  throw NotFoundError(fmt::format(
      "there is no checkpoint at {}: a rollback or a later save has abandoned the one there",
      folder.describe("")));
}

Found open_checkpoint(const KvStore& place) {
  Found found = find_checkpoint(place);
  if (!found.reader) refuse_missing(place);
  return found;
}

}  // namespace einkorn::checkpoint
