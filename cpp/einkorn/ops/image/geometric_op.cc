#include "einkorn/ops/image/geometric_op.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "einkorn/ops/image/coordinates.h"
#include "einkorn/ops/kernels/convert.h"

namespace einkorn::ops {
namespace {

constexpr std::string_view unchecked_advice = "check_shapes=False takes the arrays as they are";

// Rows of points or boxes, perhaps with a class and a score, or of four corners.
bool is_shaped_like_table(const Shape& shape) { return shape.rank() == 2 && shape[1] <= 8; }

// A strip a few pixels high with so many channels is far less likely.
bool is_shaped_like_planes(const Shape& shape) {
  const std::int64_t* last = shape.end() - 1;
  return shape.rank() >= 3 && last[-2] <= 4 && last[-1] > 4 && last[0] > 8;
}

double real(std::int64_t pixels) { return static_cast<double>(pixels); }

// Whether one scale, and rounding in one direction, can make the smaller of the larger.
bool are_in_proportion(Size a, Size b) {
  return std::abs(real(a.height) * real(b.width) - real(a.width) * real(b.height)) <
         real(std::max({a.height, a.width, b.height, b.width}));
}

void check_not_table(const KeyExtent& extent, const KeyExtent& reference) {
  if (is_shaped_like_table(extent.shape) && !is_shaped_like_table(reference.shape) &&
      reference.size.width > 4 * extent.shape[1]) {
    throw InvalidArgumentError(
        fmt::format("its shape {} is that of boxes or points, and not of a picture like {}; name "
                    "it in `boxes` or `points`, and not in `key`",
                    extent.shape.text(), quote(*reference.key)));
  }
}

Parameter nearest_keys() {
  Parameter parameter = list_of(text("nearest"));
  parameter.expected = "names, True or False for all, or a dict of those by key";
  parameter.annotation += " | Mapping[str, bool] | bool";
  parameter.read = [names = parameter.read, by_key = dict_of(flag("")).read](const Element& value) {
    if (value.get<bool>() != nullptr) return std::optional(value);
    return value.get<Dict>() != nullptr ? by_key(value) : names(value);
  };
  return in_cpp(parameter.or_none().keyword_only(), "KeyList");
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
  // An integer stays one, since for Resize it is no square.
  Parameter parameter = in_cpp(one_or_two(integer("size").at_least(1)), "Size");
  parameter.expected = "an integer or a list of them, (height, width)";
  return parameter;
}

Parameter interpolation(const std::vector<std::string>& words) {
  return one_of("interpolation", words).by_default(words[0]);
}

std::vector<Parameter> geometric(std::vector<Parameter> first, const std::vector<Parameter>& last) {
  first.insert(first.end(), {nearest_keys(), flag("check_shapes").by_default(true)});
  first.insert(first.end(), last.begin(), last.end());
  first.insert(first.end(), {keys("boxes"), keys("points")});
  return first;
}

GeometricOp::GeometricOp(Parameters& given)
    : ImageOp(given),
      check_shapes_(given.get<bool>("check_shapes")),
      boxes_(keys_in(given, "boxes")),
      points_(keys_in(given, "points")) {
  if (given.has("fill")) fill_ = Fill(given, "fill", keys());
  if (given.has("interpolation")) {
    const auto word = given.get<std::string>("interpolation");
    if (word != "bilinear")
      interpolation_ = word == "bicubic" ? Interpolation::bicubic : Interpolation::nearest;
  }
  KeyList all = GeometricOp::coordinate_keys();
  if (!all.empty() && keys()[0].empty())
    refuse("with `boxes` or `points`, `key` must name the image");
  all.insert(all.end(), keys().begin(), keys().end());
  check_distinct(name(), all);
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

void GeometricOp::skip(PendingImages& images) const {
  for (const KeyList* named : {&boxes_, &points_}) {
    for_each_of(*named, [&](const std::string& key) {
      Tensor& rows = images.coordinates(key);
      rows = as_coordinates(rows, named == &boxes_ ? 4 : 2);
    });
  }
}

KeyList GeometricOp::coordinate_keys() const {
  KeyList all = boxes_;
  all.insert(all.end(), points_.begin(), points_.end());
  return all;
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

bool GeometricOp::holds_labels(PendingImages& images, const std::string& key) const {
  return has_key(nearest_, key) || (images.at(key).meaning().are_labels && !has_key(blended_, key));
}

// Pictures have 16 bits too, but then they do not come beside a picture of another dtype.
bool GeometricOp::may_hold_labels(PendingImages& images, const std::string& key) const {
  const DType dtype = images.at(key).dtype();
  if (keys().size() == 1 || !is_integer(dtype) || dtype_size(dtype) == 1) return false;
  return dtype_size(dtype) > 2 || std::ranges::any_of(keys(), [&](const std::string& other) {
           const DType beside = images.at(other).dtype();
           const bool is_picture = dtype_size(beside) == 1 || !is_integer(beside);
           return is_picture && !holds_labels(images, other);
         });
}

Interpolation GeometricOp::interpolation_of(PendingImages& images, const std::string& key) const {
  if (interpolation_ == Interpolation::nearest || holds_labels(images, key))
    return Interpolation::nearest;
  if (!has_key(blended_, key) && may_hold_labels(images, key)) {
    throw InvalidArgumentError(
        fmt::format("its {} values may be labels, which blending would turn into others; name the "
                    "keys of labels in `nearest`, or pass nearest={{{}: False}} to blend it",
                    dtype_name(images.at(key).dtype()), quote(key)));
  }
  if (const DType dtype = images.at(key).dtype();
      dtype == DType::boolean || !kernels::is_convertible(dtype)) {
    throw WrongTypeError(fmt::format("{} values cannot be interpolated; name labels in `nearest`",
                                     dtype_name(dtype)));
  }
  return interpolation_;
}

Pixel GeometricOp::fill_of(PendingImages& images, const std::string& key) const {
  const PendingImage& image = images.at(key);
  return fill_.pixel(key, image.dtype(), image.channels());
}

Size GeometricOp::reference_size(PendingImages& images) const {
  Size largest;
  for (const std::string& key : keys()) {
    const Size size = images.at(key).size();
    if (size.height * size.width > largest.height * largest.width) largest = size;
  }
  return largest;
}

void GeometricOp::move_coordinates(PendingImages& images, const Affine& move, Size result) const {
  for_each_of(boxes_, [&](const std::string& key) {
    Tensor& boxes = images.coordinates(key);
    boxes = move_boxes(boxes, move, result);
  });
  for_each_of(points_, [&](const std::string& key) {
    Tensor& points = images.coordinates(key);
    points = move_points(points, move);
  });
}

void GeometricOp::crop(PendingImages& images, const std::function<Region(Size)>& region_of) const {
  const Size before = reference_size(images);
  for_each_key([&](const std::string& key) {
    const Pixel fill = fill_of(images, key);
    PendingImage& image = images.at(key);
    image.crop(region_of(image.size()), fill);
  });
  const Region region = region_of(before);
  move_coordinates(images, {.c = -real(region.left), .f = -real(region.top)},
                   {region.height, region.width});
}

void GeometricOp::resize(PendingImages& images, const std::function<Size(Size)>& size_of) const {
  const Size before = reference_size(images);
  for_each_key([&](const std::string& key) {
    const Interpolation interpolation = interpolation_of(images, key);
    PendingImage& image = images.at(key);
    // Pictures of one scene get one size, however their own sides were rounded.
    image.resize(size_of(check_shapes_ ? before : image.size()), interpolation);
  });
  const Size after = size_of(before);
  move_coordinates(
      images,
      {.a = real(after.width) / real(before.width), .e = real(after.height) / real(before.height)},
      after);
}

void GeometricOp::mirror(PendingImages& images, bool flips) const {
  const Size size = reference_size(images);
  if (flips) for_each_key([&](const std::string& key) { images.at(key).mirror(); });
  move_coordinates(images, flips ? Affine{.a = -1, .c = real(size.width)} : Affine(), size);
}

void GeometricOp::warp(PendingImages& images, const Affine& source_of) const {
  for_each_key([&](const std::string& key) {
    const Interpolation interpolation = interpolation_of(images, key);
    const Pixel fill = fill_of(images, key);
    images.at(key).paint([=](const Frame& in, std::uint8_t* out) {
      ops::warp(in, source_of, interpolation, fill, out);
    });
  });
  move_coordinates(images, source_of.inverse(), reference_size(images));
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
