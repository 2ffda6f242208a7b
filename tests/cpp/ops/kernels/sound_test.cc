#include "einkorn/ops/kernels/yuv.h"
#include "einkorn/pipeline.h"
#include "ops/harness.h"

namespace einkorn::testing {
namespace {

TEST_CASE("resampled sound and mel bands have the same bits on every target") {
  for (int seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    SeededContext draw(seed);
    const Tensor sound = applied(ops::normalize({128}, {128}),
                                 draw.noise(DType::uint8, {draw.between(1, 9000)}, true));
    for (const OpPtr& op :
         {ops::resample(44'100, 16'000), ops::resample(draw.between(1, 9), draw.between(1, 9)),
          ops::log_mel(16'000, seed % 2 == 0 ? 400 : draw.between(2, 99), 160, 40, {}, {}, 0, {},
                       "slaney", 1e-10, "whisper")}) {
      const Tensor expected = applied(op, sound);
      on_each_target([&] { CHECK(same_tensor(applied(op, sound), expected)); });
    }
  }
}

TEST_CASE("a region of a frame has the colours that the whole has, on every target") {
  for (int seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    SeededContext draw(seed);
    const std::int64_t height = draw.between(1, 9);
    const std::int64_t width = draw.between(1, 90);
    const Tensor planes = draw.noise(DType::uint16, {3, height, width}, true);
    const YuvFrame frame{
        height,
        width,
        {planes.row(0).buffer.data(), planes.row(1).buffer.data(), planes.row(2).buffer.data()},
        {2 * width, 2 * width, 2 * width},
        seed % 2 == 0 ? 8 : 16,
        seed % 5 % 2,
        seed % 3,
        seed % 7 == 0};
    std::vector<std::uint8_t> whole(height * width * 3);
    kernels::yuv_to_rgb(frame, {0, 0, height, width}, whole.data());
    const std::int64_t top = draw.below(height);
    const std::int64_t left = draw.below(width);
    const std::int64_t columns = draw.between(1, width - left);
    on_each_target([&] {
      std::vector<std::uint8_t> part((height - top) * columns * 3);
      kernels::yuv_to_rgb(frame, {top, left, height - top, columns}, part.data());
      for (std::int64_t y = top; y < height; ++y) {
        CHECK(std::equal(&part[(y - top) * columns * 3],
                         &part[(y - top) * columns * 3] + columns * 3,
                         &whole[(y * width + left) * 3]));
      }
    });
  }
}

}  // namespace
}  // namespace einkorn::testing
