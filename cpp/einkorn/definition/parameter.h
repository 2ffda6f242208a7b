// One parameter of an op, a source or a stage. Its type decides everything about it: how a Python
// value converts, its annotation, its error message and its saved form.
//
//   integer("depth").at_least(1)
//   number_dtype("dtype").by_default("float32").keyword_only()
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "einkorn/base/values.h"

namespace einkorn {

// What Python, and the reader of a saved pipeline, must do with a value before it is checked.
enum class Holds : std::uint8_t {
  plain,  // Numbers and strings, and lists and dicts of them.
  flag,
  dtype,
  features,  // Names, or a dict of dtypes or of (dtype, shape).
  seed,
  wide_seed,  // Of any size. One past 63 bits is a string.
  indices,    // Many integers, which Python keeps as an array.
  path,
  paths,
  // The others are objects. In C++ each is an ObjectArgument.
  transform,   // `detail` is its role.
  callback,    // A Python object that is saved by its registered name.
  transforms,  // A list or, if `detail` is "named", a dict.
  source,
  dataset,
  datasets,
  arrays,       // One array, or dicts and tuples of them.
  placeholder,  // A file has only a name for it, which begins with `detail`.
  unsaved,      // No file can hold it.
  keywords,     // A dict of `members`, or a list of such dicts.
};

struct Parameter {
  // These return a changed copy.
  template <typename T>
  Parameter by_default(const T& value) const {
    return with_default(make_value(value));
  }
  // It takes None too, which is its default unless it has one.
  Parameter or_none() const;
  // It may be left out, and then has no value at all.
  Parameter or_absent() const;
  // For a stage's seed: without one, it is derived from the `seed` stages above.
  Parameter or_derived() const;
  // For a number, or each of a list.
  Parameter at_least(double least) const;
  Parameter at_most(double most) const;
  // In Python, it and those after it are passed by name.
  Parameter keyword_only() const;
  // No saved pipeline has it.
  Parameter internal() const;

  bool is_object() const { return holds >= Holds::transform; }

  std::string name;
  // Returns the value in its one checked form, or nothing if it has the wrong type.
  std::function<std::optional<Element>(const Element&)> read;
  std::string expected;    // For messages: "an integer".
  std::string annotation;  // In Python.
  std::string cpp_type;    // In an op's factory.
  Holds holds = Holds::plain;
  std::string detail = {};
  std::vector<Parameter> members = {};
  std::optional<Element> default_value = {};
  std::string cpp_default = {};  // If the default is spelt otherwise in C++.
  std::optional<double> least = {};
  std::optional<double> most = {};
  bool takes_none = false;
  bool may_be_absent = false;
  bool is_keyword_only = false;
  bool is_variadic = false;  // Python's *keys.
  bool is_internal = false;
  bool is_derived = false;

 private:
  Parameter with_default(Element value) const;
};

Parameter integer(std::string name);
Parameter number(std::string name);
// An integer stays one.
Parameter exact_number(std::string name);
Parameter flag(std::string name);
Parameter text(std::string name);
Parameter one_of(std::string name, const std::vector<std::string>& words);
Parameter number_dtype(std::string name);
// A lone item counts as a list of one. With `counts`, the list has one of those lengths.
Parameter list_of(const Parameter& item, std::vector<std::size_t> counts = {});
Parameter dict_of(const Parameter& value);
// Any tree of plain values.
Parameter tree(std::string name);
// From 0 to 2^32 - 1, or of any size.
Parameter seed();
Parameter wide_seed();
// `loads(paths=...)` moves these, and `dumps` conceals their secrets.
Parameter path(std::string name);
Parameter paths();
Parameter some_paths();  // At least one.
// `holds` is one of the kinds of object.
Parameter object(std::string name, Holds holds, std::string detail = {});
Parameter keywords(std::string name, std::vector<Parameter> members);

}  // namespace einkorn
