// The native ops. docs/ops.md says what each does. A factory throws if its arguments are wrong.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "einkorn/pipeline/core/op.h"

namespace einkorn::ops {

// The keys of the values to work on. With none, an op works on the element itself.
using KeyList = std::vector<std::string>;

struct FeatureSpec {
  enum class Type : std::uint8_t { as_stored, numbers, bytes, text };

  std::string name;
  Type type = Type::as_stored;
  DType dtype = DType::int64;  // For numbers.
  // One size may be -1. Bytes and text have a rank of 0 or 1.
  std::optional<Shape> shape = std::nullopt;
};

OpPtr parse_example(std::optional<std::vector<FeatureSpec>> features = std::nullopt);
// One size may be -1.
OpPtr decode_raw(DType dtype, const Shape& shape = {-1}, KeyList keys = {});
// Without `channels`, what the file has, in its own depth.
OpPtr decode_image(std::optional<int> channels = 3, KeyList keys = {},
                   std::optional<bool> strict = std::nullopt, bool orient = true,
                   std::optional<DType> dtype = std::nullopt);
OpPtr decode_mask(KeyList keys = {}, std::optional<bool> strict = std::nullopt,
                  bool orient = false);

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

// `nearest` names those of `keys` that hold labels, and `blended` those that do not though they
// seem to; "" stands for the element itself.
OpPtr resize(Size size, KeyList keys = {}, KeyList nearest = {}, KeyList blended = {},
             bool check_shapes = true);
OpPtr resize_shorter_side(std::int64_t side, KeyList keys = {}, KeyList nearest = {},
                          KeyList blended = {}, bool check_shapes = true);
OpPtr center_crop(Size size, KeyList keys = {}, bool check_shapes = true);
OpPtr random_crop(Size size, Padding padding = {}, KeyList keys = {}, bool check_shapes = true);
OpPtr random_resized_crop(Size size, Range scale = {0.08, 1.0}, Range ratio = {3.0 / 4, 4.0 / 3},
                          KeyList keys = {}, KeyList nearest = {}, KeyList blended = {},
                          bool check_shapes = true);
// Mirrors an image.
OpPtr random_flip(double probability = 0.5, KeyList keys = {}, bool check_shapes = true);
// Reverses each axis of an array, on a draw of its own.
OpPtr random_flip_axes(std::vector<int> axes, double probability = 0.5, KeyList keys = {},
                       bool check_shapes = true);

enum class Layout : std::uint8_t { hwc, chw };

OpPtr normalize(std::vector<double> mean, std::vector<double> deviation,
                DType dtype = DType::float32, Layout layout = Layout::hwc, KeyList keys = {});
OpPtr cast(DType dtype, KeyList keys = {});
OpPtr one_hot(std::int64_t depth, DType dtype = DType::float32, KeyList keys = {});
// `value` is a number.
OpPtr pad(std::int64_t length, Element value = std::int64_t{0}, int axis = 0, bool truncate = false,
          KeyList keys = {});

OpPtr wrap(std::string name);
OpPtr select(KeyList keys);
OpPtr rename(std::vector<std::pair<std::string, std::string>> old_to_new);
// The random members draw from one generator, in order.
OpPtr compose(const std::vector<OpPtr>& members);

}  // namespace einkorn::ops
