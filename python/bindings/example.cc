// Writing tf.Examples, and reading the lines that `einkorn convert` makes them from.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "bindings/convert.h"
#include "bindings/module.h"
#include "bindings/paths.h"
#include "einkorn/base/threads.h"
#include "einkorn/base/values.h"
#include "einkorn/record/json_lines/line_scanner.h"
#include "einkorn/record/json_lines/parser.h"
#include "einkorn/record/row_examples.h"

namespace einkorn::python {
namespace {

// False unless the value is one part, or a list of parts that are not arrays.
bool take_parts(FlatFeature& feature, Element value) {
  const auto is_array = [](const Element& part) {
    return part.get<Tensor>() != nullptr && part.get<Tensor>()->shape.rank() > 0;
  };
  auto* list = value.get<List>();
  if (list != nullptr && std::ranges::any_of(list->values, is_array)) return false;
  if (list != nullptr) {
    feature.parts = std::move(list->values);
  } else {
    feature.parts.assign(1, value);
  }
  const std::optional<FeatureKind> kind = feature.kind();
  feature.stored_as = kind.value_or(FeatureKind::none);
  return kind.has_value();
}

// A list of integers, such as tokens, needs no element for each.
Element to_part(nb::handle value) {
  if (!PyList_CheckExact(value.ptr()) || nb::len(value) == 0) return to_native(value);
  std::vector<std::int64_t> integers;
  integers.reserve(nb::len(value));
  for (const nb::handle item : nb::borrow<nb::list>(value)) {
    if (!PyLong_CheckExact(item.ptr())) return to_native(value);
    int overflow = 0;
    integers.push_back(PyLong_AsLongLongAndOverflow(item.ptr(), &overflow));
    if (overflow != 0) return to_native(value);
  }
  return make_tensor({std::ssize(integers)}, integers);
}

// `simplify(name, value)` turns any other value into a list of bytes or an array.
nb::bytes encode_features(const nb::dict& object, nb::handle simplify) {
  std::vector<FlatFeature> features;
  features.reserve(object.size());
  for (const auto& [name, value] : object) {
    FlatFeature& feature = features.emplace_back();
    if (!nb::try_cast(name, feature.name)) {
      throw WrongTypeError(std::string("encode_example: the name ") + nb::repr(name).c_str() +
                           " is not a string");
    }
    if (take_parts(feature, to_part(value))) continue;
    Element simple = to_native(simplify(name, value));
    if (simple.get<List>() == nullptr) simple.as_tensor();
    take_parts(feature, std::move(simple));
  }
  return bytes_of(encode_flat_features(features));
}

// A line that has been parsed. It can be used once.
struct ParsedLine {
  Element value;
};

Element take_table_row(nb::handle row) {
  return nb::isinstance<ParsedLine>(row) ? std::move(nb::cast<ParsedLine&>(row).value)
                                         : to_native(row);
}

// The next lines, parsed on every core. One that is not plain stays its number and its bytes.
nb::list parse_next_lines(json_lines::LineScanner& scanner) {
  constexpr std::size_t run_bytes = 1 << 20;
  constexpr std::size_t lines_of_a_task = 16;
  std::vector<std::pair<std::int64_t, std::string>> lines;
  std::vector<std::optional<Element>> rows;
  without_gil([&] {
    for (std::size_t bytes = 0; bytes < run_bytes; bytes += lines.back().second.size() + 256) {
      const std::optional<json_lines::Line> line = scanner.next_whole();
      if (!line) break;
      lines.emplace_back(line->number, line->text);
    }
    rows.resize(lines.size());
    parallel_for((lines.size() + lines_of_a_task - 1) / lines_of_a_task, [&](std::size_t task) {
      const std::size_t end = std::min(lines.size(), (task + 1) * lines_of_a_task);
      for (std::size_t i = task * lines_of_a_task; i < end; ++i)
        rows[i] = json_lines::parse_plain_line(lines[i].second);
    });
  });
  nb::list result;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    std::optional<Element>& row = rows[i];
    row ? result.append(ParsedLine{std::move(*row)})
        : result.append(nb::make_tuple(lines[i].first, bytes_of(lines[i].second)));
  }
  return result;
}

const Bindings example_bindings(Layer::sources, [](nb::module_& module) {
  module.def("encode_example", encode_features, nb::arg("features"), nb::arg("simplify"));
  const nb::class_<ParsedLine> parsed_line(module, "ParsedLine");
  module.def("parse_next_lines", parse_next_lines);
  nb::class_<RowEncoder>(module, "RowEncoder")
      .def("__init__",
           [](RowEncoder* self, bool rounds_floats, nb::handle open) {
             new (self) RowEncoder(
                 rounds_floats,
                 [function = share(open)](const Element& value, const std::string& name) {
                   return to_native(nb::handle(function.get())(to_python(value), name));
                 });
           })
      .def("survey", [](RowEncoder& self, nb::handle row,
                        std::int64_t number) { return self.survey(take_table_row(row), number); })
      .def("encode", [](const RowEncoder& self, nb::handle row) {
        return bytes_of(self.encode(take_table_row(row)));
      });
});

}  // namespace
}  // namespace einkorn::python
