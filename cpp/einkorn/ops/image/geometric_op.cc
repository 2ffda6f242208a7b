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

Parameter picture_size() {
  Parameter parameter = in_cpp(list_of(integer("size").at_least(1), {1, 2}), "Size");
  parameter.expected = "an integer or a list of them, (height, width)";
  // An integer stays one, since for Resize it is no square.
  parameter.read = [read = parameter.read](const Element& value) {
    std::optional<Element> sides = read(value);
    if (!sides || sides->get<List>()->values.size() == 2) return sides;
    return std::optional(sides->get<List>()->values[0]);
  };
  return parameter;
}

Parameter nearest() {
  Parameter parameter = list_of(text("nearest"));
  parameter.expected = "names, True or False for all, or a dict of those by key";
  parameter.annotation += " | Mapping[str, bool] | bool";
  parameter.read = [names = parameter.read, by_key = dict_of(flag("")).read](const Element& value) {
    if (value.get<bool>() != nullptr) return std::optional(value);
    return value.get<Dict>() != nullptr ? by_key(value) : names(value);
  };
  return in_cpp(parameter.or_none().keyword_only(), "KeyList");
}

Parameter check_shapes() { return flag("check_shapes").by_default(true); }

GeometricOp::GeometricOp(Parameters& given)
    : ImageOp(given), check_shapes_(given.get<bool>("check_shapes")) {
  const auto told = given.get<Element>("nearest");
  if (const bool* for_all = told.get<bool>()) {
    (*for_all ? nearest_ : blended_) = keys();
  } else if (const auto* by_key = told.get<Dict>()) {
    for (std::size_t i = 0; i < by_key->values.size(); ++i) {
      (*by_key->values[i].get<bool>() ? nearest_ : blended_).push_back((*by_key->keys)[i]);
    }
  } else if (!told.is_none()) {
    nearest_ = given.get<KeyList>("nearest");
  }
  for (const KeyList* named : {&nearest_, &blended_}) {
    for (const std::string& key : *named) {
      if (!has_key(keys(), key))
        refuse(fmt::format("`nearest` has {}, but `key` does not", quote(key)));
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

Size GeometricOp::read_size(Parameters& given) const {
  const auto sides = given.get<std::vector<std::int64_t>>("size");
  const Size size{sides.front(), sides.back()};
  if (size.height > max_image_pixels / size.width) {
    throw LimitExceededError(fmt::format("{}: the size ({}, {}) is over the limit of {} pixels",
                                         name(), size.height, size.width, max_image_pixels));
  }
  return size;
}

}  // namespace einkorn::ops
