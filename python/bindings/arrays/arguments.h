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

Json to_json(nb::handle object, int depth = 0);
nb::any from_json(const Json& json);

// What is written between square brackets.
arrays::IndexSpec to_index_spec(nb::handle key, arrays::IndexMode mode);

}  // namespace einkorn::python
