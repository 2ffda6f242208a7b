// Folders and the names in them, with typed errors. A folder's path ends in "/", so that a name can
// be appended, or is empty for the current one.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "einkorn/store/posix/descriptor.h"

namespace einkorn {

std::string folder_of(std::string_view path);
// Empty above the root.
std::string parent_of(std::string_view folder);
// With no link and no ".." in it. Nothing if it does not exist.
std::optional<std::string> canonical_folder(const std::string& folder);
// The folder or, if that does not exist, the nearest one above it that does.
std::string existing_folder(std::string folder);

// Makes the folder and those above it. With `durable`, each new one is synced into its parent.
void make_folders(const std::string& folder, bool durable);
// Opens a file with O_CREAT among the flags, and makes its folders if need be.
Descriptor create_in_folders(const std::string& path, int flags, bool durable);
// Does nothing if the folder has gone.
void sync_folder(const std::string& folder);
// Syncs the folder of each path once, several at a time.
void sync_folders_of(std::span<const std::string> paths);

// Opens for reading. The result is invalid if there is no such name. A network filesystem remembers
// that a name was absent until its folder is opened again, which `recheck` does.
Descriptor open_if_present(const std::string& path, bool recheck);
// A name that is absent already is no error.
void remove_file(const std::string& path);
// Gives each the other's name, in one durable step. False, with nothing changed, where it cannot.
bool exchange_folders(const std::string& first, const std::string& second);

struct FolderEntry {
  std::string path;
  bool is_folder;
  bool is_link;
};
// The files and folders whose paths begin with `prefix` and have no further "/", in any order.
std::vector<FolderEntry> read_folder(const std::string& prefix, std::size_t most = SIZE_MAX);

}  // namespace einkorn
