#include "einkorn/sources/files/class_folders.h"

#include <dirent.h>

#include <algorithm>
#include <filesystem>

#include "einkorn/base/threads.h"
#include "einkorn/store/posix/descriptor.h"
#include "einkorn/store/posix/folder.h"
#include "einkorn/store/waiting.h"

namespace einkorn {
namespace {

// macOS adds that folder to archives, with a stub for each picture.
bool is_hidden_name(std::string_view name) { return name.starts_with('.') || name == "__MACOSX"; }

bool has_hidden_part(std::string_view path) {
  const std::size_t slash = path.find('/');
  return is_hidden_name(path.substr(0, slash)) ||
         (slash != path.npos && has_hidden_part(path.substr(slash + 1)));
}

// A link that leads nowhere counts as a file, which is then missing. `above` ends loops of links.
void walk_local(const std::string& root, const std::string& inner, std::vector<std::string>& above,
                std::vector<std::string>& paths) {
  const std::optional<std::string> real = canonical_folder(root + inner);
  if (!real || std::ranges::count(above, *real) > 0) return;
  throw_if_cancelled();
  above.push_back(*real);
  std::vector<std::string> folders;
  std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(real->c_str()), ::closedir);
  while (stream) {
    errno = 0;
    const dirent* entry = ::readdir(stream.get());
    if (entry == nullptr) break;
    if (is_hidden_name(entry->d_name)) continue;
    std::error_code unknown;
    const bool is_folder =
        entry->d_type == DT_DIR ||
        (entry->d_type != DT_REG && std::filesystem::is_directory(*real + entry->d_name, unknown));
    (is_folder ? folders : paths).push_back(inner + entry->d_name);
  }
  if (errno != 0) throw_file_error("list", root + inner);
  stream.reset();
  for (const std::string& folder : folders) walk_local(root, folder + "/", above, paths);
  above.pop_back();
}

std::vector<std::string> paths_in_class(const Location& root, const std::string& real_root,
                                        const std::string& name) {
  const std::string folder = root.key + name + "/";
  std::vector<std::string> paths;
  if (root.store->is_local()) {
    std::vector<std::string> above{real_root};
    walk_local(folder, "", above, paths);
    return paths;
  }
  for (const std::string& key : root.store->list(folder, Listing::deep)) {
    const std::string_view path = std::string_view(key).substr(folder.size());
    if (!key.ends_with('/') && !has_hidden_part(path)) paths.emplace_back(path);
  }
  return paths;
}

}  // namespace

ClassFiles::ClassFiles(std::vector<std::string> paths) {
  std::vector<std::pair<std::string_view, std::string_view>> sorted;
  std::size_t letters = 0;
  for (const std::string_view path : paths) {
    const std::size_t slash = path.rfind('/');
    sorted.emplace_back(path.substr(0, slash == path.npos ? 0 : slash), path);
    letters += path.size();
  }
  std::ranges::sort(sorted);
  joined_.reserve(letters);
  ends_.reserve(paths.size());
  for (const auto& [folder, path] : sorted) ends_.push_back(joined_.append(path).size());
}

std::map<std::string, ClassFolder> list_class_folders(
    const Location& root, const std::function<bool(std::string_view name)>& is_wanted) {
  std::map<std::string, ClassFolder> classes;
  std::vector<std::pair<const std::string, ClassFolder>*> unlisted;
  for (const std::string& key : root.store->list(root.key, Listing::shallow)) {
    const std::string name =
        key.substr(root.key.size(), key.find('/', root.key.size()) - root.key.size());
    if (name.empty() || is_hidden_name(name)) continue;
    if (key.ends_with('/')) {
      unlisted.push_back(&*classes.try_emplace(name).first);
    } else {
      ++classes[""].others;
    }
  }
  const std::string real_root =
      root.store->is_local() ? canonical_folder(root.key).value_or("") : "";
  awaiting_for(unlisted.size(), std::max(16, core_count()), [&](std::size_t i) {
    auto& [name, folder] = *unlisted[i];
    std::vector<std::string> paths = paths_in_class(root, real_root, name);
    folder.others = std::erase_if(paths, std::not_fn(is_wanted));
    folder.wanted = ClassFiles(std::move(paths));
  });
  return classes;
}

}  // namespace einkorn
