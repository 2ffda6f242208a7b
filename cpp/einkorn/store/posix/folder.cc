#include "einkorn/store/posix/folder.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "einkorn/base/future.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/store/posix/file_calls.h"

namespace einkorn {
namespace {

bool name_is_absent() { return errno == ENOENT || errno == ENOTDIR; }

Descriptor open_folder(const std::string& folder) {
  return {folder.empty() ? "." : folder, O_RDONLY | O_DIRECTORY};
}

// False if it does not exist.
bool reopen_folder(const std::string& folder) {
  if (open_folder(folder) || !name_is_absent()) return true;
  return folder.size() > 1 && reopen_folder(parent_of(folder)) && open_folder(folder);
}

// Adds each to `made`, without its "/". Whoever made one a moment ago may not have synced it yet,
// so that counts too.
void make_folder_and_parents(const std::string& folder, std::vector<std::string>& made) {
  if (folder.size() <= 1) return;
  int result = file_calls().make_folder(folder);
  // Someone who is removing a tree may take the new parent away again.
  for (int attempt = 0; result != 0 && errno == ENOENT && attempt < 8; ++attempt) {
    make_folder_and_parents(parent_of(folder), made);
    result = file_calls().make_folder(folder);
  }
  if (result != 0 && errno != EEXIST) throw_file_error("make the folder", folder);
  made.push_back(folder.substr(0, folder.size() - 1));
}

}  // namespace

std::string folder_of(std::string_view path) {
  return std::string(path.substr(0, path.rfind('/') + 1));
}

std::string parent_of(std::string_view folder) {
  return folder_of(folder.substr(0, folder.size() - 1));
}

std::optional<std::string> canonical_folder(const std::string& folder) {
  if (!reopen_folder(folder)) return std::nullopt;
  const std::unique_ptr<char, void (*)(void*)> path(
      ::realpath(folder.empty() ? "." : folder.c_str(), nullptr), std::free);
  if (!path && name_is_absent()) return std::nullopt;
  if (!path) throw_file_error("find", folder);
  const std::string text = path.get();
  return text.ends_with('/') ? text : text + '/';
}

std::string existing_folder(std::string folder) {
  while (folder.size() > 1 && !open_folder(folder) && name_is_absent()) folder = parent_of(folder);
  return folder.empty() ? "./" : folder;
}

void make_folders(const std::string& folder, bool durable) {
  std::vector<std::string> made;
  make_folder_and_parents(folder, made);
  if (!durable) return;
  const InterpreterPause pause;
  sync_folders_of(made);
}

Descriptor create_in_folders(const std::string& path, int flags, bool durable) {
  Descriptor file(path, flags);
  // Someone who is removing a tree may take a new folder away again.
  for (int attempt = 0; !file && errno == ENOENT && attempt < 8; ++attempt) {
    make_folders(folder_of(path), durable);
    file = Descriptor(path, flags);
  }
  return file;
}

void sync_folder(const std::string& folder) {
  const Descriptor file = open_folder(folder);
  if (file) {
    file.sync(folder);
  } else if (!name_is_absent()) {
    throw_file_error("open the folder", folder);
  }
}

void sync_folders_of(std::span<const std::string> paths) {
  std::vector<std::string> folders;
  for (const std::string& path : paths) folders.push_back(folder_of(path));
  std::sort(folders.begin(), folders.end());
  folders.erase(std::unique(folders.begin(), folders.end()), folders.end());
  blocking_for(folders.size(), 16, [&](std::size_t i) { sync_folder(folders[i]); });
}

Descriptor open_if_present(const std::string& path, bool recheck) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  Descriptor file(path, O_RDONLY | O_NONBLOCK);
  if (file) return file;
  if (!name_is_absent()) throw_file_error("open", path);
  const std::string folder = path.ends_with('/') ? parent_of(path) : folder_of(path);
  return recheck && reopen_folder(folder) ? open_if_present(path, false) : Descriptor();
}

void remove_file(const std::string& path) {
  if (file_calls().unlink(path) != 0 && !name_is_absent()) throw_file_error("remove", path);
}

bool exchange_folders(const std::string& first, const std::string& second) {
#ifdef __APPLE__
  const int result = ::renamex_np(first.c_str(), second.c_str(), RENAME_SWAP);
#else
  const int result =
      ::renameat2(AT_FDCWD, first.c_str(), AT_FDCWD, second.c_str(), RENAME_EXCHANGE);
#endif
  if (result != 0) return false;
  for (const std::string& folder : {first, second}) sync_folder(parent_of(folder));
  return true;
}

std::vector<FolderEntry> read_folder(const std::string& prefix, std::size_t most) {
  const std::string folder = folder_of(prefix);
  std::unique_ptr<DIR, int (*)(DIR*)> stream(nullptr, ::closedir);
  do {
    stream.reset(::opendir(folder.empty() ? "." : folder.c_str()));
  } while (!stream && wait_for_descriptor(folder));
  if (!stream) {
    if (name_is_absent()) return {};
    throw_file_error("list", folder);
  }
  std::vector<FolderEntry> entries;
  while (true) {
    errno = 0;
    const dirent* entry = entries.size() < most ? ::readdir(stream.get()) : nullptr;
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    FolderEntry found{folder + entry->d_name, entry->d_type == DT_DIR, false};
    if (name == "." || name == ".." || !found.path.starts_with(prefix)) continue;
    if (entry->d_type != DT_DIR && entry->d_type != DT_REG) {
      struct stat status{};
      found.is_link =
          file_calls().status(found.path, status, false) == 0 && S_ISLNK(status.st_mode);
      if (file_calls().status(found.path, status, true) != 0) continue;
      found.is_folder = S_ISDIR(status.st_mode);
      if (!found.is_folder && !S_ISREG(status.st_mode)) continue;
    }
    entries.push_back(std::move(found));
  }
  if (errno != 0) throw_file_error("list", folder);
  return entries;
}

}  // namespace einkorn
