#include "einkorn/array/open/lone_file.h"

#include "einkorn/base/text.h"
#include "einkorn/store/zip_archive.h"

namespace einkorn::arrays {

std::optional<LoneFile> find_lone_file(const KvStore& folder) {
  KvStore file = folder;
  if (file.path.ends_with('/')) file.path.pop_back();
  const std::string name = file.path.substr(file.path.rfind('/') + 1);
  if (name.empty() || name == "." || name == "..") return std::nullopt;
  try {
    const ObjectPtr stored = file.open_value("");
    if (!stored) return std::nullopt;
    return LoneFile{file, stored->read(0, std::min<std::uint64_t>(stored->size(), 64))};
  } catch (const PermissionDeniedError&) {
    // A bucket that may not be listed says this of a key that it lacks.
    if (!file.store->is_remote()) throw;
    return std::nullopt;
  }
}

std::optional<KvStore> enter_zip(const LoneFile& found) {
  if (!begins_like_zip(found.start.view())) return std::nullopt;
  const KvStore top =
      KvStore::open({{"driver", "zip"}, {"base", found.file.spec()}}, found.file.context)
          .with_transaction(found.file.transaction);
  std::vector<std::string> names = top.list_prefix("", Listing::shallow);
  std::erase_if(names,
                [](const std::string& name) { return name == "__MACOSX/" || name == ".DS_Store"; });
  return names.size() == 1 && names[0].ends_with('/') ? top.subfolder(names[0]) : top;
}

KvStore through_named_zip(const KvStore& folder) {
  if (!lower_case(folder.path).ends_with(".zip/")) return folder;
  const std::optional<LoneFile> found = find_lone_file(folder);
  return (found ? enter_zip(*found) : std::nullopt).value_or(folder);
}

}  // namespace einkorn::arrays
