// JSON and indices, to and from Python's objects. Everything here needs the GIL.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <nanobind/typing.h>

#include "bindings/module.h"
#include "einkorn/index/indexing.h"
#include "einkorn/json/members.h"

namespace einkorn::python {

// Bytes that are no UTF-8 come back as they were.
nb::object text_from(std::string_view bytes);

Json to_json(nb::handle object, int depth = 0);
nb::any from_json(const Json& json);

// Of what `part` gives for each dimension.
template <typename Part>
nb::any tuple_of(const arrays::IndexDomain& domain, Part part) {
  const nb::object tuple = nb::steal(PyTuple_New(std::ssize(domain)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (Py_ssize_t i = 0; i < std::ssize(domain); ++i) {
    PyTuple_SetItem(tuple.ptr(), i, nb::cast(part(domain[i])).release().ptr());
  }
  return nb::borrow<nb::any>(tuple);
}

// What is written between square brackets.
arrays::IndexSpec to_index_spec(nb::handle key, arrays::IndexMode mode);

}  // namespace einkorn::python
