// Elements to and from Python objects. Arrays and bytes are viewed, not copied, where Python allows
// it. Everything here needs the GIL.
#pragma once

#include "bindings/interpreter.h"
#include "einkorn/base/element.h"

namespace einkorn::python {

// The object as an opaque element, or None.
Element wrap(nb::handle object);

// The object as a native tree. Parts that would not convert back unchanged stay opaque.
Element to_native(nb::handle object);

// Tensors become NumPy arrays that share their memory; those of rank 0, NumPy scalars.
nb::object to_python(const Element& element);

// Anything that np.dtype takes, or a name such as "bfloat16". Throws if it is no DType.
DType to_dtype(nb::handle dtype);
nb::object to_numpy_dtype(DType dtype);

}  // namespace einkorn::python
