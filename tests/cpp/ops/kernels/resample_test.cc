#include <cmath>

#include "einkorn/pipeline.h"
#include "ops/harness.h"

namespace einkorn::testing {
namespace {

TEST_CASE("resizing gives the same bits on every target, and bytes within a level of exact") {
  for (int seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    SeededContext draw(seed);
    const Shape shape{draw.between(1, 100), draw.between(1, 100), draw.between(1, 5)};
    const std::int64_t largest = seed % 3 == 0 ? 8 : 120;
    const OpPtr resize = ops::resize({draw.between(1, largest), draw.between(1, largest)});
    const Tensor bytes = draw.noise(DType::uint8, shape, true);
    const Tensor floats = applied(ops::cast(DType::float32), bytes);
    const Tensor resized_bytes = applied(resize, bytes);
    const Tensor resized_floats = applied(resize, floats);

    float worst = 0;
    for (std::int64_t i = 0; i < resized_bytes.shape.count(); ++i) {
      const float rounded = resized_bytes.data<std::uint8_t>()[i];
      worst = std::max(worst, std::abs(rounded - resized_floats.data<float>()[i]));
    }
    CHECK(worst < 0.75F);
    on_each_target([&] {
      CHECK(same_tensor(applied(resize, bytes), resized_bytes));
      CHECK(same_tensor(applied(resize, floats), resized_floats));
    });
  }
}

TEST_CASE("a flat image stays flat at any scale, on every target") {
  on_each_target([] {
    for (const char level : {'\0', '\x01', '\x80', '\xfe', '\xff'}) {
      const Tensor image{Buffer::copy_of(std::string(std::size_t{60} * 200, level)), {60, 200}};
      for (std::int64_t width = 1; width < 220; width += 1 + width / 8) {
        for (const std::int64_t height : {2, 59, 60}) {
          const Tensor resized = applied(ops::resize({height, width}), image);
          CHECK(resized.buffer.view().find_first_not_of(level) == std::string_view::npos);
        }
      }
    }
  });
}

}  // namespace
}  // namespace einkorn::testing
