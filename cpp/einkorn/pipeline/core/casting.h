// Changes of dtype that stages make when the elements that they join differ.
#pragma once

#include <optional>
#include <span>

#include "einkorn/base/tensor.h"

namespace einkorn {

// As NumPy's astype.
Tensor cast_tensor(const Tensor& tensor, DType dtype);
// The place of the first value of `tensor` that its `cast` has changed, if any. Only a real number
// that is rounded to a narrower float counts as kept.
std::optional<std::int64_t> find_changed_value(const Tensor& tensor, const Tensor& cast);
// As NumPy's result_type. Nothing if a dtype is not NumPy's own.
std::optional<DType> common_dtype(std::span<const DType> dtypes);

}  // namespace einkorn
