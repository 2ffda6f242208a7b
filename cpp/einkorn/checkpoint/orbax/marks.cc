#include "einkorn/checkpoint/orbax/marks.h"

#include "einkorn/store/posix/folder.h"

namespace einkorn::checkpoint::orbax {

State find_state(const KvStore& folder) {
  const auto sign =
      folder.find_first({success_key, step_metadata_key, "default/_METADATA", tree_metadata_key});
  if (!sign) return State::absent;
  KvStore outermost = folder;
  KvStore above = folder;
  above.path = parent_of(folder.path);
  if (above.path != folder.path && !folder.open_value(step_metadata_key) &&
      above.open_value(step_metadata_key)) {
    outermost = above;
  }
  // On a filesystem it is the rename that finishes a save.
  if (folder.path.find(".orbax-checkpoint-tmp", parent_of(outermost.path).size()) !=
      std::string::npos) {
    return State::unfinished;
  }
  if (outermost.open_value(success_key)) return State::finished;
  if (!folder.store->is_local()) return State::unfinished;
  const Json step = outermost.read_json(step_metadata_key);
  return step.contains("commit_timestamp_nsecs") && step["commit_timestamp_nsecs"].is_null()
             ? State::unfinished
             : State::finished;
}

}  // namespace einkorn::checkpoint::orbax
