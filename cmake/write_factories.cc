// Writes a C++ function for each op, from its definition: write_factories FILE.
#include <algorithm>
#include <cctype>
#include <fstream>
#include <limits>
#include <sstream>

#include "einkorn/ops/op_definition.h"

namespace einkorn {
namespace {

std::string snake_case(const std::string& name) {
  std::string snake;
  for (const char c : name) {
    if (std::isupper(c) != 0 && !snake.empty()) snake += '_';
    snake += static_cast<char>(std::tolower(c));
  }
  return snake;
}

std::string literal(const Parameter& parameter, const Element& value) {
  std::ostringstream out;
  out.precision(std::numeric_limits<double>::max_digits10);
  if (const auto* truth = value.get<bool>()) out << std::boolalpha << *truth;
  if (const auto* whole = value.get<std::int64_t>()) out << "std::int64_t{" << *whole << "}";
  if (const auto* real = value.get<double>()) out << *real;
  if (const auto* word = value.get<String>()) {
    const std::string_view view = word->buffer.view();
    out << (parameter.holds == Holds::dtype ? "DType::" + std::string(view) : quote(view));
  }
  if (!out.view().empty()) return out.str();
  if (const auto* list = value.get<List>()) {
    for (const Element& item : list->values) {
      out << (out.view().empty() ? "" : ", ") << literal(parameter, item);
    }
  }
  return "{" + out.str() + "}";
}

void write_factory(std::ostream& out, const OpDefinition& op) {
  std::vector<Parameter> parameters = op.parameters;
  auto next = parameters.begin();
  for (const auto& name : op.first_in_cpp) {
    const auto found = std::ranges::find(next, parameters.end(), name, &Parameter::name);
    if (found != parameters.end()) next = std::rotate(next, found, found + 1);
  }
  std::istringstream doc(op.doc.substr(0, op.doc.find(">>>")));
  for (std::string line; std::getline(doc, line);) {
    if (!line.empty()) out << "// " << line << "\n";
  }
  std::string fields;
  out << "inline OpPtr " << snake_case(op.name) << "(";
  for (const Parameter& parameter : parameters) {
    out << (fields.empty() ? "" : ",") << "\n    const " << parameter.cpp_type << "& "
        << parameter.name;
    if (parameter.default_value) {
      out << " = "
          << (parameter.cpp_default.empty() ? literal(parameter, *parameter.default_value)
                                            : parameter.cpp_default);
    }
    fields += "\n      {\"" + parameter.name + "\", argument(" + parameter.name + ")},";
  }
  out << ") {\n  return make_named_op(\"" << op.name << "\", make_dict({" << fields
      << "\n  }));\n}\n\n";
}

}  // namespace
}  // namespace einkorn

int main(int /*count*/, char** words) {
  std::ofstream out(words[1]);
  out << "// The native ops. A factory throws if its arguments are wrong. The build has written "
         "this.\n"
         "#pragma once\n\n#include \"einkorn/ops/arguments.h\"\n#include "
         "\"einkorn/ops/op_class.h\"\n\n"
         "namespace einkorn::ops {\n\n";
  for (const auto* op : einkorn::definitions_of<einkorn::OpDefinition>()) {
    if (op->make != nullptr) einkorn::write_factory(out, *op);
  }
  out << "}  // namespace einkorn::ops\n";
  return out.flush() ? 0 : 1;
}
