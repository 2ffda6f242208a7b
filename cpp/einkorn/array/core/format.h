// All that the library knows of a format of arrays: its metadata, its groups and its attributes.
//
// A format registers itself as the library loads, so no other file names it. It has no state, lives
// as long as the process, and may be called by any thread. It never reads or writes a chunk: it
// describes a StoredArray, and the engine in array/chunks does the rest for every format.
#pragma once

#include "einkorn/array/core/stored_array.h"
#include "einkorn/kvstore/kvstore.h"

namespace einkorn::arrays {

enum class NodeKind : std::uint8_t { nothing, array, group };
enum class Reach : std::uint8_t { node, all_below };

class ArrayFormat {
 public:
  virtual ~ArrayFormat() = default;

  // As in a spec's "driver".
  virtual std::string_view name() const = 0;
  // As after the "|" of a URL. A spec may have it too.
  virtual std::string_view url_name() const { return name(); }
  virtual std::string_view metadata_key() const = 0;
  // The members that it adds to a spec. Those whose names end in "metadata" are constraints.
  virtual std::vector<std::string_view> spec_members() const = 0;

  // Adds to the spec whatever in the schema helps to pick one of several arrays.
  virtual void refine_spec(Json& /*spec*/, const Schema& /*schema*/) const {}
  // The JSON of the schema that a spec's metadata implies, however little of that there is.
  virtual Json describe(const Json& spec, const Schema& schema) const = 0;
  // Whether the document holds the array that `spec` asks for, and not only others or a group.
  virtual bool holds_array(const Json& document, const Json& spec) const = 0;
  // The document for a new array. `existing` is null, or a document that does not hold it.
  virtual Json create(const Json& existing, const Json& spec, const Schema& schema) const = 0;
  virtual StoredArray parse(const Json& document, const Json& spec) const = 0;
  // The document's member that holds the shape, or nothing if the shape cannot change.
  virtual std::string_view shape_member() const = 0;
  // A member that the document has only if it holds arrays.
  virtual std::string_view array_member() const { return shape_member(); }
  // For a format that keeps the dimensions' names outside the document: stores those that are
  // wanted for a new array, or gives the stored ones to the domain of another.
  virtual void sync_labels(const KvStore& /*folder*/, IndexDomain& /*domain*/,
                           const Schema& /*wanted*/, bool /*is_new*/) const {}

  // Groups and attributes. A node is the folder of an array or a group. The calls block, and go
  // through the node's transaction. In a format that has neither, they throw an UnsupportedError.

  // The key that marks a group, or nothing.
  virtual std::string_view group_key() const { return {}; }
  virtual NodeKind kind_of(const KvStore& node) const;
  // Stores what marks a group, if that is missing. `found` is no array.
  virtual void create_group(const KvStore& folder, NodeKind found) const;
  virtual Json attributes(const KvStore& node) const;
  virtual void change_attributes(const KvStore& node, const Json& set,
                                 const std::vector<std::string>& removed) const;
  // The arrays and groups directly in a group, sorted.
  virtual std::vector<std::string> members(const KvStore& group) const;

  // A group may keep a copy of all the metadata below it. This makes the copy, or makes it anew.
  virtual void consolidate(const KvStore& group) const;
  // Call this after a change to the metadata. It makes each copy above the node true of it.
  virtual void update_copies(const KvStore& /*node*/, Reach /*reach*/) const {}
  // A message for each thing that a copy has wrong about the node, or about what is below it.
  virtual std::vector<std::string> find_stale_copies(const KvStore& /*node*/) const { return {}; }

 protected:
  // Stores the document under group_key(), unless there is one.
  void mark_group(const KvStore& folder, const Json& document) const;
};

// Make one a constant of the format's file. A folder is tried for the formats by their ranks, and
// a new group is in the first.
struct FormatRegistration {
  explicit FormatRegistration(const ArrayFormat* format, int rank = 100);
};

const std::vector<const ArrayFormat*>& stored_formats();
// Null if no stored format has that name.
const ArrayFormat* find_format(std::string_view driver);
// Throws an UnsupportedError instead.
const ArrayFormat& format_of_groups(std::string_view driver);

// Throws unless what was found in the folder is a group.
void require_group(const KvStore& folder, NodeKind found);
// Makes an object of `attributes` if it is none, and then makes the changes.
void apply_attributes(Json& attributes, const Json& set, const std::vector<std::string>& removed);

}  // namespace einkorn::arrays
