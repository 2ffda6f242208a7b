// Writes new data files, with values and with the nodes of a store's next version. One thread at a
// time may use these. Calls block.
#pragma once

#include <map>

#include "einkorn/store/ocdbt/database.h"

namespace einkorn::ocdbt {

struct FileOptions {
  std::string value_prefix = "d/";
  std::string node_prefix = "d/";
  std::string version_node_prefix = "d/";
  // Another file begins past this. 0 is no limit.
  std::uint64_t target_size = std::uint64_t{2} << 30;
};

// Whatever has been appended since the last commit() is dropped with it.
class DataWriter {
 public:
  DataWriter(Location folder, FileOptions options)
      : folder_(std::move(folder)), options_(std::move(options)) {}

  const FileOptions& options() const { return options_; }
  // To a file whose name begins with `prefix`.
  Place append(const std::string& prefix, std::span<const Buffer> parts);
  // Returns once all is durable.
  void commit();

 private:
  struct OpenFile {
    std::shared_ptr<const DataFile> name;
    std::unique_ptr<Upload> upload;
    std::uint64_t size = 0;
  };

  Location folder_;
  FileOptions options_;
  std::map<std::string, OpenFile> files_;
};

// By key, a leaf's new entry, or nothing to remove it.
using Mutations = std::map<std::string, std::optional<Entry>>;

// `before` with one more version. A store that has no version yet has an empty history.
Manifest write_version(const Database& database, Manifest before, const Mutations& mutations,
                       DataWriter& writer);

}  // namespace einkorn::ocdbt
