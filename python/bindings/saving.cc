// Saved pipelines and plug-ins.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/convert.h"
#include "bindings/handles.h"
#include "bindings/module.h"
#include "bindings/paths.h"
#include "einkorn/plugin.h"
#include "einkorn/saving/json_text.h"
#include "einkorn/saving/saved_arrays.h"
#include "einkorn/saving/saved_file.h"

namespace einkorn::python {
namespace {

nb::any as_any(const Element& value) { return nb::borrow<nb::any>(to_python(value)); }

Dict native_dict(nb::handle dict) { return to_native(dict).as_dict(); }

nb::any read_saved(const nb::bytes& text,
                   const std::vector<std::pair<nb::bytes, nb::bytes>>& paths) {
  Rebinding rebinding;
  for (const auto& [from, to] : paths) rebinding.paths[path_from(from)] = path_from(to);
  return as_any(
      describe_in_full(read_saved_file({text.c_str(), text.size()}, rebinding, Mode::check)));
}

const Bindings saving_bindings(Layer::sources, [](nb::module_& module) {
  module.attr("max_saved_bytes") = max_json_text_bytes;
  module.def("read_saved", read_saved);
  module.def("write_saved", [](nb::handle tree) {
    return write_saved_file(read_saved_tree(native_dict(tree), Mode::check));
  });
  module.def(
      "check_saveable", [](nb::handle value) { write_json_text(to_native(value)); },
      nb::arg("value").none());

  module.def("max_fan_out", [](const OpHandle& handle) {
    return dynamic_cast<const FlatMap&>(*handle.op).max_fan_out();
  });
  module.def("load_plugin", [](const nb::bytes& path) {
    std::vector<std::pair<std::string, Role>> classes;
    const Plugin plugin = load_plugin(path_from(path));
    for (const OpClass& op : plugin.classes) classes.emplace_back(op.name, op.role);
    return classes;
  });

  module.def("describe_array", [](const arrays::Array& array) {
    return as_any(make_value(without_gil([&] { return describe_array(array); })));
  });
  module.def("open_described_array", [](nb::handle description) {
    return without_gil([dict = native_dict(description)] { return open_described_array(dict); });
  });
});

}  // namespace
}  // namespace einkorn::python
