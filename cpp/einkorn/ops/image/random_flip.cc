#include <fmt/core.h>

#include <bitset>

#include "einkorn/ops/image/geometric_op.h"
#include "einkorn/ops/kernels/values.h"
#include "einkorn/ops/memory.h"
#include "einkorn/pipeline/core/padding.h"

namespace einkorn::ops {
namespace {

using AxisSet = std::bitset<Shape::max_rank>;

// Copies the `bytes` that lie along `axis` and the axes after it. Bit 0 of `flips` is for `axis`.
void copy_flipped(const std::uint8_t* in, std::size_t bytes, const Shape& shape, std::size_t axis,
                  AxisSet flips, std::uint8_t* out) {
  const auto count = static_cast<std::size_t>(shape[axis]);
  const std::size_t part = bytes / count;
  if (flips == 1) {
    kernels::reverse_items(in, count, part, out);
    return;
  }
  for (std::size_t i = 0; i < count; ++i) {
    copy_flipped(in + (flips[0] ? count - 1 - i : i) * part, part, shape, axis + 1, flips >> 1,
                 out + i * part);
  }
}

class RandomMirror final : public GeometricOp {
 public:
  explicit RandomMirror(Parameters& given)
      : GeometricOp(given), probability_(given.get<double>("probability")) {}

  void plan(PendingImages& images, Random* random) const override {
    largest_size(images);
    mirror(images, random->uniform() < probability_);
  }

 private:
  double probability_;
};

class RandomFlipAxes final : public KeyedOp {
 public:
  explicit RandomFlipAxes(Parameters& given)
      : KeyedOp(given),
        axes_(given.get<std::vector<int>>("axes")),
        probability_(given.get<double>("probability")),
        check_shapes_(given.get<bool>("check_shapes")) {
    if (axes_.size() > Shape::max_rank)
      refuse(fmt::format("there are over {} axes", Shape::max_rank));
    if (!keys_in(given, "boxes").empty() || !keys_in(given, "points").empty()) {
      refuse("boxes and points follow only the flip without `axes`");
    }
  }

  void apply(Element& element, OpContext& context) const override {
    if (check_shapes_ && keys().size() > 1) check_axes_in_proportion(element);
    Random& random = context.random(0);
    AxisSet draws;
    for (std::size_t i = 0; i < axes_.size(); ++i) draws[i] = random.uniform() < probability_;
    for_each_key([&](const std::string& key) {
      Tensor& array = value_at(element, key).as_tensor();
      const AxisSet flips = flips_of(array.shape, draws);
      if (flips.none() || array.buffer.empty()) return;
      Tensor result = context.allocate(array.dtype, array.shape);
      result.meaning = array.meaning;
      unlock_interpreter_for(array.buffer.size());
      copy_flipped(array.buffer.data(), array.buffer.size(), array.shape, 0, flips,
                   result.buffer.data());
      array = std::move(result);
    });
  }

 private:
  // Each is compared together with the next, between each key and the one that is longest there.
  void check_axes_in_proportion(Element& element) const {
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      const auto extent_of = [&](const std::string& key) {
        const Shape& shape = value_at(element, key).as_tensor().shape;
        const std::size_t next = (i + 1) % axes_.size();
        return KeyExtent{
            &key, shape, {shape[axis_in(shape, axes_[i])], shape[axis_in(shape, axes_[next])]}};
      };
      KeyExtent longest{};
      for_each_key([&](const std::string& key) {
        const KeyExtent extent = extent_of(key);
        if (longest.key == nullptr || extent.size.width > longest.size.width) longest = extent;
      });
      for_each_key([&](const std::string& key) { check_proportions(extent_of(key), longest); });
    }
  }

  AxisSet flips_of(const Shape& shape, AxisSet draws) const {
    AxisSet named;
    AxisSet flips;
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      const std::size_t axis = axis_in(shape, axes_[i]);
      if (named[axis]) throw InvalidArgumentError(fmt::format("axis {} is named twice", axis));
      named[axis] = true;
      flips[axis] = draws[i];
    }
    return flips;
  }

  std::vector<int> axes_;
  double probability_;
  bool check_shapes_;
};

OpPtr make_flip(Parameters& given) {
  const bool mirrors = given.values().at("axes").is_none();
  return mirrors ? construct_op<RandomMirror>(given) : construct_op<RandomFlipAxes>(given);
}

const Registered random_flip =
    define_op(
        "RandomFlip",
        geometric({keys(), list_of(integer("axes")).or_none().keyword_only(), probability(0.5)}),
        R"doc(
Mirrors an image left to right, half of the time.

With `axes`, it takes an array of any shape, and decides for each of those axes separately.

>>> import numpy as np
>>> from einkorn import ops
>>> flip = ops.RandomFlip(axes=(0, 1), probability=1)
>>> flip.random_map(np.array([[1, 2], [3, 4]]), np.random.default_rng(0)).tolist()
[[4, 3], [2, 1]]
)doc",
        make_flip)
        .random()
        .with_first_in_cpp({"probability"});

}  // namespace
}  // namespace einkorn::ops
