// Folders of arrays in Zarr or N5, and the attributes of groups and arrays. Calls block.
#pragma once

#include "einkorn/array/open/open.h"

namespace einkorn::arrays {

// Those of the stored array that the view shows, or that it casts or downsamples.
Json read_attributes(const Array& view);
void change_attributes(const Array& view, const Json& set, const std::vector<std::string>& removed);

class Group {
 public:
  // With the driver "auto", an existing group's format is detected, and a new one is Zarr v3.
  static Group open(const KvStore& folder, std::string driver, bool create);

  const KvStore& folder() const { return folder_; }
  const std::string& driver() const { return driver_; }

  // What is opened through the result is in the transaction too.
  Group with_transaction(const TransactionPtr& transaction) const;

  enum class Kind : std::uint8_t { nothing, array, group };
  // A name may be a path with several parts.
  Kind kind_of(const std::string& name) const;
  // The arrays and groups directly in this one, sorted.
  std::vector<std::string> members() const;

  // These make the groups on the way, if they create.
  Group open_group(const std::string& name, bool create) const;
  // `spec` needs no driver and no kvstore.
  Array open_array(const std::string& name, const Json& spec, OpenOptions options) const;

  Json attributes() const;
  void change_attributes(const Json& set, const std::vector<std::string>& removed) const;
  // Writes the metadata of everything below into one document, for readers that want just one.
  void consolidate() const;

 private:
  Group(KvStore folder, std::string driver)
      : folder_(std::move(folder)), driver_(std::move(driver)) {}

  KvStore member_folder(const std::string& name) const;

  KvStore folder_;
  std::string driver_;
};

}  // namespace einkorn::arrays
