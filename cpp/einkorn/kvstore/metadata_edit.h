// JSON documents in a store, and changes to them that a transaction holds.
#pragma once

#include "einkorn/index/json.h"
#include "einkorn/store/transaction/changes.h"

namespace einkorn::arrays {

// Null for no object. Throws a CorruptDataError if it is no JSON object. `name` is for messages.
Json parse_document(const Object* object, const std::string& name);

// From `before` to `after`. If another writer has changed the document by the commit, the members
// that each changed are kept; the commit fails if both changed one, or if both created an array.
std::shared_ptr<Edit> make_metadata_edit(std::string name, const Json& before, const Json& after);

// Whether the folder has the metadata of an array, of any format.
bool holds_array(const Store& store, const std::string& folder);

}  // namespace einkorn::arrays
