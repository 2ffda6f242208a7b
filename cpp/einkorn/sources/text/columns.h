// The parameter that names the fields to keep of each line of JSON.
#pragma once

#include <set>

#include "einkorn/definition/definition.h"

namespace einkorn {

inline Parameter json_columns() { return list_of(text("columns")).or_none(); }

// Null for all of them.
inline Keys json_columns_in(Parameters& given) {
  const auto names = given.get<std::optional<std::vector<std::string>>>("columns");
  if (names && std::set(names->begin(), names->end()).size() < names->size()) {
    given.refuse("columns", "different names", make_value(*names));
  }
  return names ? make_keys(*names) : nullptr;
}

}  // namespace einkorn
