// Items as Python objects that can be pickled, for a trip to another process of the same build.
// Everything here needs the GIL.
#pragma once

#include "bindings/interpreter.h"
#include "einkorn/pipeline/core/item.h"

namespace einkorn::python {

// Two lists with an entry for each item: bytes that hold its fields, and its value or exception.
// An origin crosses as a place in `sources`. Without `with_errors`, only the fact of an error
// crosses.
nb::object items_to_python(Run items, const std::vector<const Source*>& sources, bool with_errors);

// An entry with None for its bytes holds only an exception. An item keeps its own origin unless the
// entry has one, and its own error unless the entry has none.
void items_from_python(nb::handle encoded, const std::vector<const Source*>& sources, Run items);

}  // namespace einkorn::python
