#include <doctest/doctest.h>

#include "einkorn/einkorn.h"
#include "einkorn/store/open/spec.h"

namespace einkorn {
namespace {

void put_sound(const std::string& name, std::size_t samples) {
  using namespace std::string_literals;
  const Location place = resolve_url("memory://sounds/" + name);
  const Buffer file = Buffer::copy_of(
      ".snd\0\0\0\x18\xff\xff\xff\xff\0\0\0\2\0\0\x1f\x40\0\0\0\1"s + std::string(samples, '\x40'));
  place.store->write(place.key, {&file, 1}, {});
}

TEST_CASE("files and class folders are decoded and batched by length without Python") {
  put_sound("high/a.au", 3);
  put_sound("low/a.au", 7);
  put_sound("low/b.au", 2);
  const MapDataset sounds = MapDataset::source(sources::files({"memory://sounds/*/*.au"}))
                                .map(ops::decode_audio())
                                .map(ops::wrap("x"));
  std::vector<std::int64_t> lengths;
  for (Element batch : sounds.to_iter_dataset().bucket_by_length("x", {4, 8}, {2})) {
    CHECK(values_of<float>(batch.as_dict().at("x"))[0] == 0.5F);
    std::ranges::copy(values_of<std::int64_t>(batch.as_dict().at("x_length")),
                      std::back_inserter(lengths));
  }
  CHECK(lengths == std::vector<std::int64_t>{3, 2, 7});
  put_sound("low/c.png", 1);
  CHECK(*MapDataset::source(sources::folder("memory://sounds"))[0]
             .as_dict()
             .at("label")
             .get<std::int64_t>() == 1);
  CHECK_THROWS_AS(sources::web_dataset({"memory://sounds/low/c.png"}), CorruptDataError);
  CHECK_THROWS_AS(*IterDataset::web_dataset({"memory://sounds/low/c.png"}).begin(),
                  CorruptDataError);
}

}  // namespace
}  // namespace einkorn
