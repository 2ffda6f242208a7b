#include "bindings/labels.h"

#include "bindings/module.h"
#include "bindings/numpy.h"

namespace einkorn::python {
namespace {

const Bindings label_bindings(Layer::pipeline, [](nb::module_& module) {
  nb::class_<LabelKeys>(module, "LabelKeys")
      .def(nb::init<nb::handle>(), nb::arg("element").none())
      .def("mark", &LabelKeys::mark, nb::arg("result").none());
});

}  // namespace

LabelKeys::LabelKeys(nb::handle element) : is_whole_element_(is_array_of_labels(element)) {
  if (!PyDict_Check(element.ptr())) return;
  const nb::ft_object_guard guard(element);
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(element.ptr(), &at, &key, &value) != 0;) {
    if (is_array_of_labels(value)) keys_.push_back(nb::borrow(key));
  }
}

nb::object LabelKeys::mark(nb::object result) const {
  if (is_whole_element_) return view_as_labels(result);
  if (keys_.empty() || !PyDict_Check(result.ptr())) return result;
  for (const nb::object& key : keys_) {
    const nb::object value = result.attr("get")(key);
    const nb::object labels = view_as_labels(value);
    if (labels.is(value)) continue;
    // The function may hold on to its result.
    result = result.attr("copy")();
    result[key] = labels;
  }
  return result;
}

}  // namespace einkorn::python
