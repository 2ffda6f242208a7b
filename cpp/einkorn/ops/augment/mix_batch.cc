#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <numbers>

#include "einkorn/codec/image/region.h"
#include "einkorn/ops/augment/planes.h"
#include "einkorn/ops/kernels/convert.h"
#include "einkorn/ops/kernels/values.h"
#include "einkorn/ops/keyed_op.h"
#include "einkorn/ops/memory.h"

namespace einkorn::ops {
namespace {

// From Beta(alpha, alpha), by way of Student's t (Devroye, "Random variate generation in one line
// of code", 1996).
double draw_symmetric_beta(Random& random, double alpha) {
  const double power = std::pow(1 - random.uniform(), 1 / alpha);
  const double cosine = std::cos(2 * std::numbers::pi * random.uniform());
  const double spread = (1 - power) * cosine * cosine;
  return 0.5 + 0.5 * std::copysign(std::sqrt(spread / (power + spread)), cosine);
}

void mix_values(DType dtype, const std::uint8_t* own, const std::uint8_t* other, std::size_t count,
                float share, std::uint8_t* out) {
  if (dtype == DType::uint8) return kernels::mix(own, other, count, share, out);
  if (dtype == DType::float32) {
    return kernels::mix(reinterpret_cast<const float*>(own), reinterpret_cast<const float*>(other),
                        count, share, reinterpret_cast<float*>(out));
  }
  constexpr std::size_t block = 1024;
  std::array<std::array<float, block>, 3> floats;
  for (std::size_t done = 0; done < count; done += block) {
    const std::size_t size = std::min(block, count - done);
    const std::size_t offset = done * dtype_size(dtype);
    kernels::convert(dtype, own + offset, size, DType::float32, floats[0].data());
    kernels::convert(dtype, other + offset, size, DType::float32, floats[1].data());
    kernels::mix(floats[0].data(), floats[1].data(), size, share, floats[2].data());
    for (std::size_t i = 0; is_integer(dtype) && i < size; ++i)
      floats[2][i] = std::rint(floats[2][i]);
    kernels::convert(DType::float32, floats[2].data(), size, dtype, out + offset);
  }
}

class MixBatch final : public KeyedOp {
 public:
  explicit MixBatch(Parameters& given)
      : KeyedOp(given, {given.get<std::string>("key")}),
        label_{given.get<std::string>("label")},
        classes_(given.get<std::int64_t>("num_classes")),
        mixup_(given.get<double>("mixup")),
        cutmix_(given.get<double>("cutmix")),
        smoothing_(given.get<double>("smoothing")),
        probability_(given.get<double>("probability")),
        layout_(given.get<std::optional<std::string>>("layout")) {
    check_distinct(name(), {keys()[0], label_[0]});
  }

  void apply(Element& element, OpContext& context) const override {
    Random& random = context.random(0);
    const bool mixes = random.uniform() < probability_ && (mixup_ > 0 || cutmix_ > 0);
    const bool cuts = (random.uniform() < 0.5 || mixup_ == 0) && cutmix_ > 0;
    double share = mixes ? draw_symmetric_beta(random, cuts ? cutmix_ : mixup_) : 1;
    std::int64_t count = 0;
    for_each_key([&](const std::string& key) {
      Tensor& batch = element.as_dict().at(key).as_tensor();
      if (batch.shape.rank() < 2 || batch.shape.count() == 0) {
        throw InvalidArgumentError("expected a batch, but the shape is " + batch.shape.text());
      }
      const std::optional<Planes> planes =
          cutmix_ > 0 ? std::optional(Planes(batch, 1, layout_)) : std::nullopt;
      count = batch.shape[0];
      if (!mixes) return;
      const Region box = cuts ? draw_box(planes->size, share, random) : Region();
      if (cuts)
        share = 1 - static_cast<double>(box.height * box.width) /
                        static_cast<double>(planes->size.height * planes->size.width);
      Tensor result = context.allocate(batch.dtype, batch.shape);
      unlock_interpreter_for(batch.buffer.size());
      for (std::int64_t i = 0; i < count; ++i) {
        const Buffer own = batch.row(i).buffer;
        const std::uint8_t* other = batch.row((i + count - 1) % count).buffer.data();
        std::uint8_t* out = result.row(i).buffer.data();
        if (!cuts) {
          mix_values(batch.dtype, own.data(), other, own.size() / dtype_size(batch.dtype),
                     static_cast<float>(share), out);
          continue;
        }
        std::memcpy(out, own.data(), own.size());
        for_each_row(*planes, box.top, box.left, box.height,
                     [&](std::int64_t /*plane*/, std::int64_t offset) {
                       std::memcpy(out + offset, other + offset, box.width * planes->pixel_bytes);
                     });
      }
      batch = std::move(result);
    });
    for_each_of(label_, [&](const std::string& key) {
      Tensor& labels = element.as_dict().at(key).as_tensor();
      labels = soft_labels(labels, count, share);
    });
  }

 private:
  static Region draw_box(Size image, double kept, Random& random) {
    const auto draw_span = [&](std::int64_t side) {
      const auto half =
          static_cast<std::int64_t>(0.5 * std::sqrt(1 - kept) * static_cast<double>(side));
      const std::int64_t centre = random.below(side);
      return std::pair(std::max<std::int64_t>(centre - half, 0), std::min(centre + half, side));
    };
    const auto [top, bottom] = draw_span(image.height);
    const auto [left, right] = draw_span(image.width);
    return {top, left, bottom - top, right - left};
  }

  Tensor soft_labels(const Tensor& labels, std::int64_t count, double share) const {
    const bool are_numbers = is_integer(labels.dtype) &&
                             (labels.shape == Shape{count} || labels.shape == Shape{count, 1});
    if (!are_numbers && labels.shape != Shape{count, classes_}) {
      throw InvalidArgumentError(fmt::format(
          "expected {} integers, or as many rows of {}, but got {}; this op goes after `batch`",
          count, classes_, Element(labels).describe()));
    }
    check_result_size(DType::float32, {count, classes_});
    std::vector<double> given(labels.shape.count());
    kernels::convert(labels.dtype, labels.buffer.data(), given.size(), DType::float64,
                     given.data());
    for (const double label : given) {
      if (are_numbers && (label < 0 || label >= static_cast<double>(classes_))) {
        throw OutOfRangeError(fmt::format("the label {} is not from 0 to {}", label, classes_ - 1));
      }
    }
    const auto weight_of = [&](std::int64_t row, std::int64_t number) {
      return are_numbers ? static_cast<double>(given[row] == static_cast<double>(number))
                         : given[row * classes_ + number];
    };
    Tensor result = Tensor::allocate(DType::float32, {count, classes_});
    auto* out = result.data<float>();
    const double floor = smoothing_ / static_cast<double>(classes_);
    for (std::int64_t row = 0, other = count - 1; row < count; other = row++) {
      for (std::int64_t number = 0; number < classes_; ++number) {
        *out++ =
            static_cast<float>(floor + (1 - smoothing_) * (share * weight_of(row, number) +
                                                           (1 - share) * weight_of(other, number)));
      }
    }
    return result;
  }

  KeyList label_;
  std::int64_t classes_;
  double mixup_;
  double cutmix_;
  double smoothing_;
  double probability_;
  std::optional<std::string> layout_;
};

const Registered mix_batch =
    define_op<MixBatch>(
        "MixBatch",
        {integer("num_classes").at_least(1),
         number("mixup").at_least(0).at_most(1e6).by_default(0.8),
         number("cutmix").at_least(0).at_most(1e6).by_default(1.0),
         number("smoothing").at_least(0).at_most(1).by_default(0), text("key").by_default("image"),
         text("label").by_default("label"), probability(1).keyword_only(), picture_layout()},
        R"doc(
Mixes each image of a batch with the one before it, and makes the labels their shares.

Mixup blends the two, and cutmix pastes a rectangle. Each batch gets one of them, and 0 turns one
off. The share is drawn from a beta distribution with that parameter. The labels become float32 of
shape (batch, num_classes), of which `smoothing` is spread over all classes.

>>> import numpy as np
>>> from einkorn import ops
>>> batch = {"image": np.zeros((2, 8, 8, 3), np.float32), "label": np.array([0, 4])}
>>> ops.MixBatch(10).random_map(batch, np.random.default_rng(0))["label"].shape
(2, 10)
)doc")
        .random();

}  // namespace
}  // namespace einkorn::ops
