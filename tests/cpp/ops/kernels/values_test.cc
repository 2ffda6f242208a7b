#include "einkorn/ops/kernels/values.h"

#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "einkorn/pipeline.h"
#include "ops/harness.h"

namespace einkorn::testing {
namespace {

TEST_CASE("Normalize gives the bits of plain float arithmetic on every target") {
  on_each_target([] {
    SeededContext draw(1);
    for (int round = 0; round < 60; ++round) {
      const std::int64_t channels = draw.between(1, 5);
      const std::int64_t width = draw.between(1, 90);
      const Tensor image = draw.noise(DType::uint8, {2, width, channels}, true);
      std::vector<double> mean;
      std::vector<double> deviation;
      for (std::int64_t c = 0; c < channels; ++c) {
        mean.push_back(255 * draw.uniform());
        deviation.push_back(1 + 99 * draw.uniform());
      }
      const Tensor packed = applied(ops::normalize(mean, deviation), image);
      const Tensor planar =
          applied(ops::normalize(mean, deviation, DType::float32, ops::Layout::chw),
                  round % 2 == 0 ? image : applied(ops::cast(DType::int16), image));
      int wrong = 0;
      for (std::int64_t i = 0; i < image.shape.count(); ++i) {
        const std::int64_t c = i % channels;
        const float expected =
            (static_cast<float>(image.data<std::uint8_t>()[i]) - static_cast<float>(mean[c])) /
            static_cast<float>(deviation[c]);
        wrong += packed.data<float>()[i] != expected;
        wrong += planar.data<float>()[c * 2 * width + i / channels] != expected;
      }
      CHECK(wrong == 0);
    }
  });
}

TEST_CASE("Normalize divides where a reciprocal would not be exact") {
  CHECK(kernels::exact_reciprocal(0, 255).has_value());
  // The reciprocal of this overflows.
  constexpr float tiny = 1e-39F;
  CHECK(!kernels::exact_reciprocal(0, tiny).has_value());
  on_each_target([] {
    const Tensor zeros{Buffer::copy_of(std::string(64, '\0')), {64}};
    const Tensor result = applied(ops::normalize({0}, {tiny}), zeros);
    CHECK(std::count(result.data<float>(), result.data<float>() + 64, 0.0F) == 64);
  });
}

template <auto Widen, auto Narrow>
void check_half_rounding(std::uint16_t infinity) {
  std::vector<std::uint16_t> halves(1 << 16);
  std::iota(halves.begin(), halves.end(), 0);
  std::vector<float> exact(halves.size());
  Widen(halves.data(), halves.size(), exact.data());
  CHECK(std::isinf(exact[infinity]));
  CHECK(std::isnan(exact[infinity + 1]));

  std::vector<float> probes;
  std::vector<std::uint16_t> expected;
  const auto probe = [&](float value, int half) {
    probes.insert(probes.end(), {value, -value});
    expected.insert(expected.end(),
                    {static_cast<std::uint16_t>(half), static_cast<std::uint16_t>(half | 0x8000)});
  };
  for (int half = 0; half + 1 < infinity; ++half) {
    const float middle = exact[half] + (exact[half + 1] - exact[half]) / 2;
    probe(exact[half], half);
    probe(std::nextafter(middle, 0.0F), half);
    probe(middle, half + half % 2);
    probe(std::nextafter(middle, INFINITY), half + 1);
  }
  probe(std::numeric_limits<float>::max(), infinity);
  probe(INFINITY, infinity);
  probe(std::bit_cast<float>(0x7f800001), infinity | (infinity & -infinity) / 2);
  std::vector<std::uint16_t> rounded(probes.size());
  Narrow(probes.data(), probes.size(), rounded.data());
  const bool is_same = rounded == expected;
  CHECK(is_same);
}

TEST_CASE("half floats round to the nearest, and ties to even, on every target") {
  on_each_target([] {
    check_half_rounding<kernels::from_float16, kernels::to_float16>(0x7c00);
    check_half_rounding<kernels::from_bfloat16, kernels::to_bfloat16>(0x7f80);
  });
}

TEST_CASE("items of any size are reversed on every target") {
  on_each_target([] {
    SeededContext draw(2);
    for (std::int64_t size = 1; size <= 13; ++size) {
      for (std::int64_t count = 0; count < 70; ++count) {
        const Tensor items = draw.noise(DType::uint8, {count, size}, true);
        std::string expected;
        for (std::int64_t i = count; i-- > 0;) expected += items.row(i).buffer.view();
        std::string reversed(expected.size() + 1, '!');
        kernels::reverse_items(items.buffer.data(), count, size,
                               reinterpret_cast<std::uint8_t*>(reversed.data()));
        CHECK(reversed == expected + '!');
      }
    }
  });
}

}  // namespace
}  // namespace einkorn::testing
