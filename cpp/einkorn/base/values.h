// Elements and tensors to and from plain C++ values.
//
//   Dict example = make_dict({{"name", "emmer"}, {"scores", make_tensor<float>({2}, {1, 2})}});
//   std::span<const float> scores = values_of<float>(example.at("scores"));
#pragma once

#include <optional>
#include <span>
#include <type_traits>

#include "einkorn/base/element.h"

namespace einkorn {

template <typename T>
  requires std::is_arithmetic_v<T> && (sizeof(T) <= 8)
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::float32 : DType::float64;
  } else {
    constexpr int wider = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
    return static_cast<DType>(static_cast<int>(std::is_signed_v<T> ? DType::int8 : DType::uint8) +
                              wider);
  }
}

// A copy of the bytes. Throws unless they are exactly those of such a tensor.
Tensor copy_to_tensor(DType dtype, const Shape& shape, const void* data, std::size_t bytes);
template <typename T>
Tensor make_tensor(const Shape& shape, const std::vector<T>& values) {
  return copy_to_tensor(dtype_of<T>(), shape, values.data(), values.size() * sizeof(T));
}

// Throws a WrongTypeError if the tensor has another dtype.
void require_dtype(const Tensor& tensor, DType dtype);
// Both views last as long as their argument.
template <typename T>
std::span<const T> values_of(const Tensor& tensor) {
  require_dtype(tensor, dtype_of<T>());
  return {tensor.data<T>(), tensor.buffer.size() / sizeof(T)};
}
template <typename T>
std::span<const T> values_of(Element& element) {
  return values_of<T>(element.as_tensor());
}

inline Element make_bytes(std::string_view bytes) { return Bytes{Buffer::copy_of(bytes)}; }

template <typename T>
inline constexpr bool is_optional = false;
template <typename T>
inline constexpr bool is_optional<std::optional<T>> = true;
template <typename T>
inline constexpr bool is_vector = false;
template <typename T>
inline constexpr bool is_vector<std::vector<T>> = true;

// Takes numbers, strings, a DType as its name, vectors and optionals of those, and elements.
template <typename T>
Element make_value(const T& value) {
  if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return make_string(value);
  } else if constexpr (std::is_same_v<T, DType>) {
    return make_string(dtype_name(value));
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    return static_cast<std::int64_t>(value);
  } else if constexpr (is_optional<T>) {
    return value ? make_value(*value) : Element();
  } else if constexpr (is_vector<T>) {
    List list;
    for (const auto& item : value) list.values.push_back(make_value(item));
    return list;
  } else {
    return value;
  }
}

struct Field {
  template <typename T>
  Field(std::string_view key, const T& given) : name(key), value(make_value(given)) {}

  std::string_view name;
  Element value;
};
Dict make_dict(std::initializer_list<Field> fields);
// Replaces the key's value, or adds it at the end.
void set_field(Dict& dict, std::string_view key, Element value);
// Removes the key, and returns its value or else None.
Element take_field(Dict& dict, std::string_view key);

}  // namespace einkorn
