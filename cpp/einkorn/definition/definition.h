// What ops, sources and stages have in common: a name, and an ordered list of typed parameters.
//
// A definition is plain data in the file that implements the thing, and registers itself when the
// library loads. It is the only place where the parameters are listed: the Python class, the C++
// factory, the saved form and the checks of arguments all come from it.
#pragma once

#include <typeinfo>

#include "einkorn/base/error.h"
#include "einkorn/definition/parameter.h"
#include "einkorn/definition/parameters.h"

namespace einkorn {

// A saved pipeline may not have internal parameters, and a wrong type in it is only a wrong value.
enum class GivenBy : std::uint8_t { program, file };

struct Definition {
  // Returns the arguments in the order of the parameters, each in its checked form, with the
  // defaults filled in. It opens nothing. An error begins with the name.
  Dict check(const Dict& arguments, GivenBy given_by = GivenBy::program) const;
  // Null if there is none.
  const Parameter* find(std::string_view parameter) const;

  std::string name;
  std::vector<Parameter> parameters;
  std::string doc = {};  // The Python class's docstring. Without one, the build writes no class.
};

// The list changes only while the library loads, and its definitions are never destroyed.
void add_definition(const std::type_info& kind, const Definition* definition);
std::vector<const Definition*> list_definitions(const std::type_info& kind,
                                                std::optional<std::string_view> name);

// All those of one kind, or only those that have this name.
template <typename Kind>
std::vector<const Kind*> definitions_of(std::optional<std::string_view> name = {}) {
  std::vector<const Kind*> found;
  for (const Definition* definition : list_definitions(typeid(Kind), name)) {
    found.push_back(static_cast<const Kind*>(definition));
  }
  return found;
}

// Null if there is none.
template <typename Kind>
const Kind* find_definition(std::string_view name) {
  const std::vector<const Kind*> found = definitions_of<Kind>(name);
  return found.empty() ? nullptr : found[0];
}

// A constant of this type at the end of a file registers its definition.
struct Registered {
  template <typename Kind>
  Registered(Kind definition) {
    add_definition(typeid(Kind), new Kind(std::move(definition)));
  }
};

}  // namespace einkorn
