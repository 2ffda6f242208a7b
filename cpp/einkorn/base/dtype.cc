#include "einkorn/base/dtype.h"

#include <algorithm>
#include <array>

namespace einkorn {
namespace {

// clang-format off
constexpr std::array<std::string_view, dtype_count> dtype_names{
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64", "complex64", "complex128", "bfloat16",
    "float8_e3m4", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3b11fnuz", "float8_e5m2",
    "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn", "int2", "int4"};
// clang-format on

}  // namespace

std::string_view dtype_name(DType dtype) { return dtype_names.at(static_cast<std::size_t>(dtype)); }

std::optional<DType> find_dtype(std::string_view name) {
  const auto* found = std::ranges::find(dtype_names, name);
  if (found == dtype_names.end()) return std::nullopt;
  return static_cast<DType>(found - dtype_names.begin());
}

}  // namespace einkorn
