// Folders of arrays in a format that has groups, and the attributes of groups and arrays. Calls
// block.
#pragma once

#include "einkorn/array/open/open.h"

namespace einkorn::arrays {

// Those of the stored array that the view shows, or that it casts or downsamples.
Json read_attributes(const Array& view);
void change_attributes(const Array& view, const Json& set, const std::vector<std::string>& removed);

class Group {
 public:
  // With the driver "auto", an existing group's format is detected, and a new one is Zarr v3.
  static Group open(const KvStore& folder, std::string_view driver, bool create);

  const KvStore& folder() const { return folder_; }
  std::string driver() const { return std::string(format_->name()); }

  // What is opened through the result is in the transaction too.
  Group with_transaction(const TransactionPtr& transaction) const;

  // A name may be a path with several parts.
  NodeKind kind_of(const std::string& name) const;
  // The arrays and groups directly in this one, sorted.
  std::vector<std::string> members() const { return format_->members(folder_); }

  // These make the groups on the way, if they create.
  Group open_group(const std::string& name, bool create) const;
  // `spec` needs no driver and no kvstore.
  Array open_array(const std::string& name, const Json& spec, OpenOptions options) const;

  Json attributes() const { return format_->attributes(folder_); }
  void change_attributes(const Json& set, const std::vector<std::string>& removed) const;
  // Writes the metadata of everything below into one document, for readers that want just one.
  void consolidate() const { format_->consolidate(folder_); }

 private:
  Group(KvStore folder, const ArrayFormat& format) : folder_(std::move(folder)), format_(&format) {}

  KvStore folder_;
  const ArrayFormat* format_;
};

}  // namespace einkorn::arrays
