#include "einkorn/definition/parameters.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn {

const Element* Parameters::find(std::string_view name, bool is_required) {
  if (std::ranges::count(asked_, name) == 0) asked_.emplace_back(name);
  const Element* value = values_.find(name);
  if (value != nullptr || !is_required) return value;
  throw InvalidArgumentError(
      fmt::format("{}: the parameter {} is missing{}", owner_, quote(name),
                  values_.values.empty() ? "" : "; it has " + list_keys(*values_.keys)));
}

bool Parameters::read_text(const Element& value, std::string& text) {
  if (const auto* string = value.get<String>()) {
    text = string->buffer.view();
  } else if (const auto* bytes = value.get<Bytes>()) {
    text = bytes->buffer.view();
  } else {
    return false;
  }
  return true;
}

void Parameters::refuse(std::string_view name, std::string_view expected,
                        const Element& value) const {
  throw InvalidArgumentError(
      fmt::format("{}: {} must be {}, but is {}", owner_, quote(name), expected, value.describe()));
}

const Dict& Parameters::finish() const {
  for (std::size_t i = 0; i < values_.values.size(); ++i) {
    const std::string& name = (*values_.keys)[i];
    if (std::ranges::count(asked_, name) > 0) continue;
    throw InvalidArgumentError(fmt::format("{}: there is no parameter {}; it takes {}", owner_,
                                           quote(name),
                                           asked_.empty() ? "none" : list_keys(asked_)));
  }
  return values_;
}

}  // namespace einkorn
