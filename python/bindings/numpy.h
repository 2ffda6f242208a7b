// NumPy arrays and scalars to and from tensors. Everything here needs the GIL.
#pragma once

#include <optional>

#include "bindings/interpreter.h"
#include "einkorn/base/tensor.h"

namespace einkorn::python {

// A plain ndarray of rank 1 or more, or a NumPy scalar, of a native DType. It is copied only if it
// is not aligned and in C order.
std::optional<Tensor> view_numpy(nb::handle object);

// Also takes whatever np.asarray makes such an array of, at any rank and byte order.
std::optional<Tensor> coerce_numpy(nb::handle object);

// The bytes of an ndarray's values, or nothing for any other object.
std::optional<std::size_t> numpy_bytes(nb::handle object);

// Shares the tensor's memory. A tensor of rank 0 becomes a NumPy scalar.
nb::object to_numpy(const Tensor& tensor);

bool is_array_of_labels(nb::handle object);
// An array of numbers as one of labels, and anything else as it is.
nb::object view_as_labels(nb::handle object);

}  // namespace einkorn::python
