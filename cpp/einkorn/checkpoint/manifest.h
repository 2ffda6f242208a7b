// The format that einkorn saves. A checkpoint is a folder of a store, which holds:
//
//   checkpoint.json              The manifest. It is written last, and names the data folder.
//   data-<random>/arrays/NAME/   A Zarr v3 array, or a few in numbered folders (array_entry.h).
//   data-<random>/digests.json   Of the leaves that each host has a copy of (differences.h).
//   data-<random>/own-N/arrays/  Host N's copies, where they differ from host 0's.
//   data-<random>/hosts/N.json   Host N's receipt: that its chunks are stored, and what is its own.
//   data-<random>/failed.json    Why there will be no manifest.
//   joining-hosts/N-...          Where host N asks for the name of the data folder.
//
// Each attempt to save has a data folder of its own, so nothing that a manifest names ever changes.
// Calls block, and any thread may make them.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "einkorn/checkpoint/array_entry.h"

namespace einkorn::checkpoint {

// In version 1, nothing but the iterators' states differed between hosts, and an array had one
// piece and its chunks one strip.
inline constexpr int format_version = 2;
inline constexpr const char* manifest_key = "checkpoint.json";
inline constexpr const char* joining_folder = "joining-hosts/";

// NOLINTNEXTLINE(bugprone-exception-escape): a Json's destructor may allocate.
struct Manifest {
  // Nothing if the folder has no whole checkpoint.
  static std::optional<Manifest> find(const KvStore& folder);
  Json to_json() const;

  std::string data_folder;  // With its "/".
  int hosts = 1;
  std::vector<ArrayEntry> arrays;
  Json tree;  // The caller's description, which refers to the arrays by their numbers.
  std::set<std::string> differing{};  // The leaves that are not the same on every host.
  Json metadata = Json::object();     // The caller's strings, by name.
};

// Throws the AlreadyExistsError of a save that may not overwrite.
[[noreturn]] void refuse_existing(const KvStore& folder);

std::string new_data_folder();
// The data folders of all attempts, finished or not.
std::vector<std::string> list_data_folders(const KvStore& folder);
std::string receipt_key(int host);

// A document with the format's version and a checksum around `contents`.
Buffer seal(const Json& contents);
// The contents, or null if the key has no value. Throws a CorruptDataError if they are damaged.
Json read_sealed(const KvStore& folder, const std::string& key);
struct Sealed {
  Json contents;
  Generation generation;
};
Sealed read_sealed_version(const KvStore& folder, const std::string& key);

// Removes `subfolder` with whatever killed writers have left in it.
void remove_subfolder(const KvStore& folder, const std::string& subfolder);

// What the attempts so far, finished or not, have put in a folder.
struct Remains {
  static Remains find(const KvStore& folder);
  // The manifest goes first. Whatever has been written since find() stays, as do other keys.
  void remove_from(const KvStore& folder) const;

  Generation manifest;
  std::vector<std::string> data;
};

}  // namespace einkorn::checkpoint
