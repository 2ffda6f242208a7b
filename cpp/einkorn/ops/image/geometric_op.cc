#include "einkorn/ops/image/geometric_op.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace einkorn::ops {
namespace {

constexpr std::string_view unchecked_advice = "check_shapes=False takes the arrays as they are";

// Rows of points or boxes, perhaps with a class and a score, or of four corners.
bool is_shaped_like_table(const Shape& shape) { return shape.rank() == 2 && shape[1] <= 8; }

// A strip a few pixels high with so many channels is far less likely.
bool is_shaped_like_planes(const Shape& shape) {
  return shape.rank() == 3 && shape[0] <= 4 && shape[1] > 4 && shape[2] > 8;
}

// Whether one scale, and rounding in one direction, can make the smaller of the larger.
bool are_in_proportion(Size a, Size b) {
  const auto real = [](std::int64_t side) { return static_cast<double>(side); };
  return std::abs(real(a.height) * real(b.width) - real(a.width) * real(b.height)) <
         real(std::max({a.height, a.width, b.height, b.width}));
}

void check_not_table(const KeyExtent& extent, const KeyExtent& reference) {
  if (is_shaped_like_table(extent.shape) && !is_shaped_like_table(reference.shape) &&
      reference.size.width > 4 * extent.shape[1]) {
    throw InvalidArgumentError(
        fmt::format("its shape {} is that of boxes or points, and not of a picture like {}; leave "
                    "it out of `key`, and move them in a function of your own",
                    extent.shape.text(), quote(*reference.key)));
  }
}

}  // namespace

void check_proportions(const KeyExtent& extent, const KeyExtent& reference) {
  if (extent.size == reference.size) return;
  check_not_table(extent, reference);
  if (!are_in_proportion(extent.size, reference.size)) {
    throw InvalidArgumentError(
        fmt::format("it has {} x {} pixels, but {} has {} x {}, which is another aspect ratio; {}",
                    extent.size.height, extent.size.width, quote(*reference.key),
                    reference.size.height, reference.size.width, unchecked_advice));
  }
}

GeometricOp::GeometricOp(std::string name, KeyList keys, bool check_shapes, KeyList nearest,
                         KeyList blended)
    : ImageOp(std::move(name), std::move(keys)),
      check_shapes_(check_shapes),
      nearest_(std::move(nearest)),
      blended_(std::move(blended)) {
  for (const KeyList* named : {&nearest_, &blended_}) {
    for (const std::string& key : *named) {
      if (!has_key(this->keys(), key)) {
        refuse(fmt::format("`nearest` has {}, but `key` does not", quote(key)));
      }
      if (has_key(nearest_, key) && has_key(blended_, key)) {
        refuse(fmt::format("{} cannot be both nearest and blended", quote(key)));
      }
    }
  }
}

KeyExtent GeometricOp::extent_of(PendingImages& images, const std::string& key) const {
  const PendingImage& image = images.at(key);
  const KeyExtent extent{&key, image.shape(), image.size()};
  if (check_shapes_ && image.meaning().has_channels_first) {
    throw InvalidArgumentError(
        fmt::format("the shape {} has its channels first, and this op needs them last; put it "
                    "before Normalize(layout=\"CHW\")",
                    extent.shape.text()));
  }
  if (check_shapes_ && is_shaped_like_planes(extent.shape)) {
    throw InvalidArgumentError(
        fmt::format("the shape {} seems to have its channels first, as the layout CHW does, and "
                    "this op needs them last; {}",
                    extent.shape.text(), unchecked_advice));
  }
  return extent;
}

Size GeometricOp::shared_size(PendingImages& images) const {
  std::optional<KeyExtent> first;
  for_each_key([&](const std::string& key) {
    const KeyExtent extent = extent_of(images, key);
    if (!first) first = extent;
    if (extent.size == first->size) return;
    check_not_table(extent, *first);
    throw InvalidArgumentError(fmt::format("it has {} x {} pixels, but {} has {} x {}",
                                           extent.size.height, extent.size.width, quote(keys()[0]),
                                           first->size.height, first->size.width));
  });
  return first ? first->size : Size();
}

Size GeometricOp::largest_size(PendingImages& images) const {
  const auto area = [](const KeyExtent& extent) { return extent.size.height * extent.size.width; };
  KeyExtent largest{};
  for_each_key([&](const std::string& key) {
    const KeyExtent extent = extent_of(images, key);
    if (area(extent) > area(largest)) largest = extent;
  });
  if (check_shapes_ && keys().size() > 1) {
    for_each_key(
        [&](const std::string& key) { check_proportions(extent_of(images, key), largest); });
  }
  return largest.size;
}

bool GeometricOp::takes_nearest(PendingImages& images, const std::string& key) const {
  return has_key(nearest_, key) || (images.at(key).meaning().are_labels && !has_key(blended_, key));
}

// Pictures have 16 bits too, but then they do not come beside a picture of another dtype.
bool GeometricOp::may_hold_labels(PendingImages& images, const std::string& key) const {
  const DType dtype = images.at(key).dtype();
  if (keys().size() == 1 || !is_integer(dtype) || dtype_size(dtype) == 1) return false;
  return dtype_size(dtype) > 2 || std::ranges::any_of(keys(), [&](const std::string& other) {
           const DType beside = images.at(other).dtype();
           const bool is_picture = dtype_size(beside) == 1 || !is_integer(beside);
           return is_picture && !takes_nearest(images, other);
         });
}

Interpolation GeometricOp::interpolation_of(PendingImages& images, const std::string& key) const {
  if (takes_nearest(images, key)) return Interpolation::nearest;
  if (!has_key(blended_, key) && may_hold_labels(images, key)) {
    throw InvalidArgumentError(
        fmt::format("its {} values may be labels, which blending would turn into others; name the "
                    "keys of labels in `nearest`, or pass nearest={{{}: False}} to blend it",
                    dtype_name(images.at(key).dtype()), quote(key)));
  }
  return Interpolation::bilinear;
}

void GeometricOp::check_size(Size size) const {
  if (size.height <= 0 || size.width <= 0) {
    refuse(fmt::format("the size must be positive, not ({}, {})", size.height, size.width));
  }
  if (size.height > max_image_pixels / size.width) {
    throw LimitExceededError(fmt::format("{}: the size ({}, {}) is over the limit of {} pixels",
                                         name(), size.height, size.width, max_image_pixels));
  }
}

Dict GeometricOp::with_key_rules(std::initializer_list<Field> fields) const {
  Dict saved = with_keys(fields);
  save_nearest(saved, keys(), nearest_, blended_);
  if (!check_shapes_) set_field(saved, "check_shapes", false);
  return saved;
}

}  // namespace einkorn::ops
