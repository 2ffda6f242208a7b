#include "einkorn/pipeline/core/casting.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>

#include "einkorn/array/data/data_type.h"

namespace einkorn {

Tensor cast_tensor(const Tensor& tensor, DType dtype) {
  if (tensor.dtype == dtype) return tensor;
  Tensor result = Tensor::allocate(dtype, tensor.shape);
  convert_numbers(tensor.dtype, tensor.buffer.data(), dtype, result.buffer.data(),
                  static_cast<std::size_t>(tensor.shape.count()));
  return result;
}

std::optional<std::int64_t> find_changed_value(const Tensor& tensor, const Tensor& cast) {
  const auto is_exact = [](DType dtype) { return dtype == DType::boolean || is_integer(dtype); };
  const bool may_round = !is_exact(tensor.dtype) && !is_exact(cast.dtype);
  const Tensor before = cast_tensor(tensor, DType::complex128);
  const Tensor after = cast_tensor(cast, DType::complex128);
  // Doubles cannot tell the largest integers apart.
  const Tensor back = cast_tensor(cast, tensor.dtype);
  const std::size_t size = dtype_size(tensor.dtype);
  for (std::int64_t i = 0; i < tensor.shape.count(); ++i) {
    const std::complex<double> was = before.data<std::complex<double>>()[i];
    const std::complex<double> is = after.data<std::complex<double>>()[i];
    const std::size_t at = static_cast<std::size_t>(i) * size;
    const bool is_kept = may_round ? std::isfinite(was.real()) == std::isfinite(is.real()) &&
                                         (was.imag() == 0) == (is.imag() == 0)
                                   : was == is && (!is_exact(tensor.dtype) ||
                                                   std::memcmp(tensor.buffer.data() + at,
                                                               back.buffer.data() + at, size) == 0);
    if (!is_kept) return i;
  }
  return std::nullopt;
}

std::optional<DType> common_dtype(std::span<const DType> dtypes) {
  // The widest of each kind, in bytes.
  std::size_t with_sign = 0;
  std::size_t without_sign = 0;
  std::size_t real = 0;
  bool is_complex = false;
  for (const DType dtype : dtypes) {
    if (dtype > DType::complex128) return std::nullopt;
    if (dtype == DType::boolean) continue;
    const bool has_pairs = dtype >= DType::complex64;
    is_complex = is_complex || has_pairs;
    std::size_t& widest = !is_integer(dtype)     ? real
                          : dtype < DType::uint8 ? with_sign
                                                 : without_sign;
    widest = std::max(widest, dtype_size(dtype) / (has_pairs ? 2 : 1));
  }
  const auto from = [](DType narrowest, std::size_t bytes) {
    while (dtype_size(narrowest) < bytes) {
      narrowest = static_cast<DType>(static_cast<int>(narrowest) + 1);
    }
    return narrowest;
  };
  if (real > 0) {
    real = std::min<std::size_t>(std::max(real, 2 * std::max(with_sign, without_sign)), 8);
    return is_complex ? from(DType::complex64, 2 * real) : from(DType::float16, real);
  }
  if (with_sign == 0) return without_sign == 0 ? DType::boolean : from(DType::uint8, without_sign);
  if (without_sign == 8) return DType::float64;
  return from(DType::int8, std::max(with_sign, 2 * without_sign));
}

}  // namespace einkorn
