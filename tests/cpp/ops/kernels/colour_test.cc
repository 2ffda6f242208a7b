#include "einkorn/pipeline.h"
#include "ops/harness.h"

namespace einkorn::testing {
namespace {

TEST_CASE("changes of colour, filters and bicubic resizing give the same bits on every target") {
  for (int seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    SeededContext draw(seed);
    const Tensor image = draw.noise(
        DType::uint8, {draw.between(5, 70), draw.between(1, 70), seed % 4 == 0 ? 1 : 3}, true);
    const std::vector<OpPtr> changes{
        ops::resize({draw.between(1, 99), draw.between(1, 99)}, {}, {}, true, "bicubic"),
        ops::color_jitter({0.5}, {0.5}, {0.5}, {0.5}),
        ops::grayscale(1),
        ops::gaussian_blur({draw.uniform() * 4}),
        ops::rand_augment(40, 3, 31, "bilinear"),
        ops::compose({ops::cast(DType::float32),
                      ops::random_erasing(1, {0.1, 0.3}, {0.5, 2}, make_string("random"))})};
    for (const OpPtr& op : changes) {
      INFO(op->name());
      const Tensor expected = applied(op, image);
      on_each_target([&] { CHECK(same_tensor(applied(op, image), expected)); });
    }
  }
}

}  // namespace
}  // namespace einkorn::testing
