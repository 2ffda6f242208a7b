// How an op is described, once, at the end of its file:
//
//   const Registered cast = define_op<Cast>("Cast", {number_dtype("dtype"), keys()},
//   "Converts...");
//
// The build writes its Python class and its C++ factory from that.
#pragma once

#include "einkorn/definition/definition.h"
#include "einkorn/ops/arguments.h"

namespace einkorn {

struct OpDefinition : Definition {
  // These return a changed copy.
  OpDefinition random() const;
  // Its Python class has more methods, in a subclass of the one that the build writes.
  OpDefinition extended_in_python() const;
  // The parameters that its C++ factory takes first, if those are not Python's first.
  OpDefinition with_first_in_cpp(std::vector<std::string> names) const;

  OpPtr (*make)(Parameters& checked) = nullptr;  // Null if only Python can make it.
  Role role = Role::map;
  std::vector<std::string> first_in_cpp = {};
  bool is_extended_in_python = false;
};

// The base of the built-in ops. It keeps its checked arguments, which are its saved form.
class DefinedOp : public Op {
 public:
  explicit DefinedOp(const Parameters& given);

  std::string name() const final { return definition_.name; }
  bool is_random() const override { return definition_.role == Role::random_map; }
  std::optional<Dict> parameters() const final { return arguments_; }

 protected:
  // For a wrong argument, in the op's name.
  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  const OpDefinition& definition_;
  Dict arguments_;
};

template <typename T>
OpPtr construct_op(Parameters& checked) {
  return std::make_shared<T>(checked);
}

// `make` is for an op that is one of several classes, by its arguments.
template <typename T = void>
OpDefinition define_op(std::string name, std::vector<Parameter> parameters, std::string doc,
                       OpPtr (*make)(Parameters&) = construct_op<T>) {
  return {{std::move(name), std::move(parameters), std::move(doc)}, make};
}

// For a parameter whose type in the factory is one of those in arguments.h.
Parameter in_cpp(Parameter parameter, std::string type, std::string default_value = {});

namespace ops {

// A list of one or two of these. A lone value stays one.
Parameter one_or_two(const Parameter& each);
// (lowest, highest), both finite.
Parameter range_parameter(std::string name, double lowest, double highest);
// The same, or a lone number, which stays one.
Parameter number_or_range(std::string name);
// Throws unless the bounds are in order. A lone number is both.
Range read_range(Parameters& given, std::string_view name);
// One fraction is drawn.
inline double draw_between(Random& random, Range range) {
  return range.first + (range.second - range.first) * random.uniform();
}
inline Parameter probability(double usual) {
  return number("probability").at_least(0).at_most(1).by_default(usual);
}

// The ops of a parameter that holds transforms.
std::vector<OpPtr> ops_in(const Parameters& given, std::string_view name);

}  // namespace ops

}  // namespace einkorn
