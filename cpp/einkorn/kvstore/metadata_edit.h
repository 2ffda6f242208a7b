// JSON documents in a store, and changes to them that a transaction holds.
#pragma once

#include "einkorn/json/members.h"
#include "einkorn/store/transaction/changes.h"

namespace einkorn::arrays {

// Null for no object. Throws a CorruptDataError if it is no JSON object. `name` is for messages.
Json parse_document(const Object* object, const std::string& name);
// Its two steps.
Buffer read_document(const Object& object, const std::string& name);
Json parse_stored_json(const Buffer& text, const std::string& name, bool must_be_object = false);

// From `before` to `after`. If another writer has changed the document by the commit, the members
// that each changed are kept; the commit fails if both changed one, or if both created an array.
std::shared_ptr<Edit> make_metadata_edit(std::string name, const Json& before, const Json& after);

// Says that a document under `key` describes an array if it has `member`. Each format does so as
// the library loads, with texts that last.
void add_array_marker(std::string_view key, std::string_view member);
// Whether the folder has such a document.
bool holds_array(const Store& store, const std::string& folder);

}  // namespace einkorn::arrays
