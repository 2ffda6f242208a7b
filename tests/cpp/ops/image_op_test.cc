#include <vector>

#include "codec/image/jpeg_writer.h"
#include "einkorn/base/error.h"
#include "einkorn/pipeline.h"
#include "einkorn/pipeline/core/fusion.h"
#include "ops/harness.h"

namespace einkorn::testing {
namespace {

OpPtr random_image_op(SeededContext& draw) {
  const ops::KeyList choices[] = {{"image"}, {"mask"}, {"mask", "image"}, {"image", "mask"}};
  const ops::KeyList& keys = choices[draw.below(8) == 0 ? draw.below(2) : 2 + draw.below(2)];
  const ops::KeyList nearest = keys == choices[0] ? ops::KeyList{} : choices[1];
  const ops::Size size{draw.between(1, 50), draw.between(1, 50)};
  switch (draw.below(16)) {
    case 8:
      return ops::resize(size, keys, nearest, true, "bicubic");
    case 9:
      return ops::center_crop(size, keys, {}, true, draw.between(0, 2));
    case 10:
      return ops::rand_augment(2, 20, 31, "bilinear", std::int64_t{5}, choices[2], choices[1]);
    case 11:
      return ops::color_jitter({0.5}, {0.5}, {0.5}, {0.2}, choices[0]);
    case 12:
      return ops::random_apply(
          ops::compose({ops::grayscale({}, choices[0]), ops::solarize(99, choices[0])}));
    case 13:
      return ops::gaussian_blur({0.1, 3}, choices[0]);
    case 14:
      return ops::random_erasing(0.8, {0.1, 0.3}, {0.5, 2}, std::int64_t{3}, choices[0]);
    case 0:
      return ops::resize(size, keys, nearest);
    case 1:
      return ops::resize_shorter_side(size.height, keys, nearest);
    case 2:
      return ops::center_crop(size, keys);
    case 3:
      return ops::random_crop(size, {draw.below(30), draw.below(30), draw.below(30), 20}, keys);
    case 4:
      return ops::random_resized_crop(size, {0.05, 1}, {0.5, 2}, keys, nearest);
    case 5:
      return ops::normalize({3}, {7}, draw.below(2) == 0 ? DType::float32 : DType::bfloat16,
                            draw.below(3) == 0 ? ops::Layout::chw : ops::Layout::hwc, {keys[0]});
    default:
      return ops::random_flip(0.5, keys);
  }
}

// All that can be seen of a run: the error, or the values and the generator's next draw.
std::string outcome(const std::vector<OpPtr>& chain, Element element) {
  SeededContext context(7);
  try {
    for (const OpPtr& op : chain) op->apply(element, context);
  } catch (const Error& error) {
    return "error: " + std::string(error_name(error.kind())) + error.what();
  }
  std::string seen = std::to_string(context.next());
  for (Element& value : element.as_dict().values) {
    seen += value.describe();
    seen += value.as_tensor().buffer.view();
  }
  return seen;
}

TEST_CASE("fused image ops give the results and errors of the lone ops") {
  int failures = 0;
  for (int seed = 0; seed < 1500; ++seed) {
    CAPTURE(seed);
    SeededContext draw(seed);
    const std::int64_t height = draw.between(1, 80);
    const std::int64_t width = draw.between(1, 80);
    Element image = draw.noise(DType::uint8, {height, width, 3}, true);
    std::vector<OpPtr> chain;
    if (seed % 3 != 0) {
      std::string file = write_jpeg(image.as_tensor());
      if (seed % 20 == 1) file.resize(file.size() - 5);
      image = Bytes{Buffer::copy_of(file)};
      chain.push_back(ops::decode_image(seed % 2 == 0 ? 3 : draw.between(1, 4), {"image"}));
    }
    for (std::int64_t more = draw.between(1, 5); more > 0; --more) {
      chain.push_back(random_image_op(draw));
    }
    const Element element = Dict{make_keys({"image", "mask"}),
                                 {image, draw.noise(DType::int16, {height, width}, true)}};
    std::vector<OpPtr> fused;
    for (const Fusion& fusion : fuse_chain(chain)) fused.push_back(fusion.op);

    const std::string expected = outcome(chain, element);
    const bool fused_is_same = outcome(fused, element) == expected;
    const bool composed_is_same = outcome({ops::compose(chain)}, element) == expected;
    CHECK(fused_is_same);
    CHECK(composed_is_same);
    failures += expected.starts_with("error") ? 1 : 0;
  }
  CHECK(failures > 50);
  CHECK(failures < 500);
}

TEST_CASE("a training chain fuses into one op, which writes only its result") {
  const std::vector<OpPtr> chain{
      ops::decode_image(), ops::random_resized_crop({16, 16}), ops::random_flip(),
      ops::solarize(),     ops::normalize({1, 2, 3}, {4}),     ops::random_erasing(1)};
  const std::vector<Fusion> fusions = fuse_chain(chain);
  REQUIRE(fusions.size() == 1);
  CHECK(fusions[0].op->is_random());

  SeededContext context(0);
  Element element =
      Bytes{Buffer::copy_of(write_jpeg(context.noise(DType::uint8, {40, 50, 3}, true)))};
  fusions[0].op->apply(element, context);
  CHECK(context.allocations == 1);
  CHECK(element.as_tensor().buffer.data() == context.latest.buffer.data());
}

TEST_CASE("in a Compose, only the last op to replace a value writes into the batch") {
  SeededContext context(0);
  Element element = context.noise(DType::uint8, {4}, true);
  ops::compose({ops::cast(DType::float32), ops::normalize({0}, {2})})->apply(element, context);
  CHECK(context.allocations == 1);
  CHECK(element.as_tensor().buffer.data() == context.latest.buffer.data());
}

}  // namespace
}  // namespace einkorn::testing
