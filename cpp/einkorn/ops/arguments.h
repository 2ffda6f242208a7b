// The types that the factories of the native ops take, and how each becomes an op's argument.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "einkorn/base/values.h"
#include "einkorn/pipeline/core/op.h"

namespace einkorn::ops {

// The keys of the values to work on. With none, an op works on the element itself. In `nearest`, ""
// stands for the element itself.
using KeyList = std::vector<std::string>;

struct FeatureSpec {
  enum class Type : std::uint8_t { as_stored, numbers, bytes, text };

  std::string name;
  Type type = Type::as_stored;
  DType dtype = DType::int64;  // For numbers.
  // One size may be -1. Bytes and text have a rank of 0 or 1.
  std::optional<Shape> shape = std::nullopt;
};

struct Size {
  bool operator==(const Size&) const = default;

  std::int64_t height = 0;
  std::int64_t width = 0;
};

struct Padding {
  std::int64_t left = 0;
  std::int64_t top = 0;
  std::int64_t right = 0;
  std::int64_t bottom = 0;
};

using Range = std::pair<double, double>;

enum class Layout : std::uint8_t { hwc, chw };

template <typename T>
Element argument(const T& value) {
  return make_value(value);
}
Element argument(const KeyList& keys);
Element argument(const std::vector<FeatureSpec>& features);
Element argument(const std::vector<std::pair<std::string, std::string>>& mapping);
Element argument(const OpPtr& member);
Element argument(const std::vector<OpPtr>& members);
Element argument(const std::vector<std::pair<std::string, OpPtr>>& members);
Element argument(const Shape& shape);
Element argument(const Size& size);
Element argument(const Padding& padding);
Element argument(const Range& range);
Element argument(const Layout& layout);
template <typename T>
Element argument(const std::optional<T>& value) {
  return value ? argument(*value) : Element();
}

}  // namespace einkorn::ops
