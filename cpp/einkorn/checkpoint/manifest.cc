#include "einkorn/checkpoint/manifest.h"

#include <fmt/core.h>

#include <filesystem>

#include "einkorn/base/entropy.h"
#include "einkorn/codec/checksum.h"
#include "einkorn/kvstore/metadata_edit.h"
#include "einkorn/store/atomic_store.h"
#include "einkorn/store/posix/file_calls.h"
#include "einkorn/store/posix/file_lock.h"
#include "einkorn/store/posix/folder.h"
#include "einkorn/store/waiting.h"

namespace einkorn::checkpoint {
namespace {

constexpr std::string_view format_name = "einkorn.checkpoint";
constexpr std::string_view data_prefix = "data-";
constexpr std::uint64_t prefetched_document_bytes = 32 << 20;

bool is_data_folder(std::string_view name) {
  return name.size() == data_prefix.size() + 17 && name.starts_with(data_prefix) &&
         name.find_first_not_of("0123456789abcdef", data_prefix.size()) == name.size() - 1 &&
         name.ends_with('/');
}

Manifest parse_manifest(Json json) {
  Manifest manifest;
  manifest.data_folder = as_string(member(json, "data"), "data") + "/";
  if (!is_data_folder(manifest.data_folder)) {
    refuse_json("data", json["data"], "the name of a data folder");
  }
  manifest.hosts = static_cast<int>(as_integer(member(json, "hosts"), "hosts", 1, 1 << 20));
  for (const Json& entry : member(json, "arrays")) {
    manifest.arrays.push_back(ArrayEntry::from_json(entry));
  }
  for (const Json& leaf : member(json, "differing")) {
    manifest.differing.insert(as_string(leaf, "differing"));
  }
  for (const auto& [name, value] : member(json, "metadata").items()) {
    manifest.metadata[name] = as_string(value, "metadata");
  }
  manifest.tree = std::move(json["tree"]);
  return manifest;
}

Json unseal(const Object* object, const std::string& name) {
  Json document = arrays::parse_document(object, name);
  if (document.is_null()) return document;
  if (member(document, "format") != format_name || !member(document, "version").is_number()) {
    throw CorruptDataError(fmt::format("{} is no part of an einkorn checkpoint", name));
  }
  if (document["version"] != 1 && document["version"] != format_version) {
    throw UnsupportedError(
        fmt::format("{} has version {} of the format, and this einkorn reads up to {}; upgrade it",
                    name, dump_json(document["version"]), format_version));
  }
  Json& contents = document["contents"];
  if (!contents.is_object() || member(document, "crc32c") != crc32c(dump_json(contents))) {
    throw CorruptDataError(fmt::format("cannot read {}: it fails its checksum", name));
  }
  return std::move(contents);
}

// A folder stays if anything is in it but the lock files of dead writers.
void remove_folder_if_empty(const KvStore& folder) {
  if (!folder.store->is_local() || !folder.list_prefix("", Listing::shallow).empty()) return;
  for (const FolderEntry& entry : read_folder(folder.path)) {
    if (!entry.is_folder && entry.path.ends_with(lock_suffix)) remove_file(entry.path);
  }
  file_calls().remove_folder(folder.path);
}

}  // namespace

std::optional<Manifest> Manifest::find(const KvStore& folder) {
  Json json = read_sealed(folder, manifest_key);
  if (json.is_null()) return std::nullopt;
  try {
    return parse_manifest(std::move(json));
  } catch (const Error& error) {
    const bool is_limit = error.kind() == ErrorKind::limit_exceeded;
    throw_error(is_limit ? error.kind() : ErrorKind::corrupt_data,
                fmt::format("cannot read {}: {}", folder.describe(manifest_key), error.what()));
  }
}

Json Manifest::to_json() const {
  Json entries = Json::array();
  for (const ArrayEntry& entry : arrays) entries.push_back(entry.to_json());
  return {{"data", data_folder.substr(0, data_folder.size() - 1)},
          {"hosts", hosts},
          {"arrays", std::move(entries)},
          {"differing", std::vector(differing.begin(), differing.end())},
          {"metadata", metadata},
          {"tree", tree}};
}

void refuse_existing(const KvStore& folder) {
  throw AlreadyExistsError(fmt::format(
      "there is a checkpoint at {} already; to replace it, set overwrite", folder.describe("")));
}

std::string new_data_folder() { return fmt::format("{}{}/", data_prefix, random_name()); }

std::vector<std::string> list_data_folders(const KvStore& folder) {
  std::vector<std::string> names = folder.list_prefix(std::string(data_prefix), Listing::shallow);
  std::erase_if(names, [](const std::string& name) { return !is_data_folder(name); });
  return names;
}

std::string receipt_key(int host) { return fmt::format("hosts/{}.json", host); }

Buffer seal(const Json& contents) {
  const std::string text = dump_json(contents);
  return Buffer::copy_of(fmt::format(R"({{"format":"{}","version":{},"crc32c":{},"contents":{}}})",
                                     format_name, format_version, crc32c(text), text));
}

Json read_sealed(const KvStore& folder, const std::string& key) {
  return read_sealed_version(folder, key).contents;
}

Sealed read_sealed_version(const KvStore& folder, const std::string& key) {
  return arrays::until_not_replaced([&] {
    const ObjectPtr object = await(folder.store->start_open(
        folder.full_key(key), {ReadHint::Part::whole, prefetched_document_bytes, 0, 1 << 16}));
    return Sealed{unseal(object.get(), folder.describe(key)), generation_of(object.get())};
  });
}

void remove_subfolder(const KvStore& folder, const std::string& subfolder) {
  std::string path = folder.path + subfolder;
  if (!folder.store->is_local()) return folder.store->remove_prefix(path);
  // The store would spare the locks and the staged files of dead writers.
  path.pop_back();
  // A job that is still at work in it gets in the way. In the end, it removes what it wrote.
  constexpr int most_attempts = 8;
  for (int attempt = 0; attempt < most_attempts; ++attempt) {
    std::error_code error;
    std::filesystem::remove_all(path, error);
    if (!error) return;
    if (error != std::errc::no_such_file_or_directory && error != std::errc::directory_not_empty) {
      throw IoError(fmt::format("cannot remove {}: {}", path, error.message()));
    }
  }
}

Remains Remains::find(const KvStore& folder) {
  return {generation_of(folder.open_value(manifest_key).get()), list_data_folders(folder)};
}

void Remains::remove_from(const KvStore& folder) const {
  try {
    if (!manifest.empty()) folder.write_value(manifest_key, std::nullopt, manifest);
  } catch (const UnknownOutcomeError&) {
    // Either way, that version has gone.
    throw_if_cancelled();
  }
  for (const std::string& name : data) remove_subfolder(folder, name);
  remove_folder_if_empty(folder);
}

}  // namespace einkorn::checkpoint
