// OCDBT's manifests and nodes, to and from bytes. It is TensorStore's format for a versioned B+tree
// in a few files of another store.
//
// What is decoded stands on its own: its keys and paths include the prefixes that it inherited.
// Decoding throws a CorruptDataError, or a LimitExceededError, that does not name the file.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "einkorn/base/buffer.h"

namespace einkorn::ocdbt {

// For a manifest or a node, both as it is stored and decompressed, and for all of its keys.
inline constexpr std::size_t max_node_bytes = std::size_t{256} << 20;
inline constexpr std::size_t max_node_entries = std::size_t{1} << 20;

struct DataFile {
  std::string path;  // From the store's root.
  // So much of the path comes before each path in a node that lies in this file.
  std::size_t base_length = 0;
};

struct Place {
  std::shared_ptr<const DataFile> file = nullptr;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
};

// Of a subtree.
struct Totals {
  std::uint64_t keys = 0;
  std::uint64_t tree_bytes = 0;
  std::uint64_t outside_bytes = 0;
};

// In a leaf, a value, which is inline unless it has a file. In another node, a child.
struct Entry {
  std::string key;  // A child's is its lowest.
  Place place{};
  Buffer inline_value{};
  // So much of the key comes before each key of the child.
  std::size_t common = 0;
  Totals totals{};
};

struct Node {
  int height = 0;
  std::vector<Entry> entries;
};

struct Version {
  std::uint64_t generation = 0;
  int root_height = 0;
  Place root{};  // An empty tree has no file.
  Totals totals{};
  std::uint64_t time = 0;  // In nanoseconds since 1970.
};

// Leads to older versions.
struct VersionLink {
  std::uint64_t last_generation = 0;
  Place place{};
  std::uint64_t generations = 0;
  std::uint64_t first_time = 0;
  int height = 0;
};

// A version node has one of the two lists, and a manifest has both. Each is oldest first.
struct History {
  std::vector<VersionLink> links;
  std::vector<Version> versions;
};

struct Config {
  std::string uuid = std::string(16, '\0');
  bool is_numbered = false;
  std::uint64_t max_inline_value_bytes = 100;
  std::uint64_t max_decoded_node_bytes = std::uint64_t{8} << 20;
  int arity_log2 = 4;
  std::optional<int> zstd_level = 0;
};

struct Manifest {
  Config config;
  History history;  // Empty if the manifests are numbered, and this one only says so.
};

// Whether a path leads nowhere outside the folder that it starts from.
bool stays_below(const std::string& path);

Manifest decode_manifest(std::string_view frame);
std::string encode_manifest(const Manifest& manifest);

// `file` is the one that holds the frame.
Node decode_node(std::string_view frame, const DataFile& file, std::string_view key_prefix);
std::string encode_node(const Node& node, const Config& config);

History decode_version_node(std::string_view frame, const DataFile& file, int height);
std::string encode_version_node(const History& history, int height, const Config& config);

}  // namespace einkorn::ocdbt
