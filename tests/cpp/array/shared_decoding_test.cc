#include "einkorn/array/chunks/shared_decoding.h"

#include <doctest/doctest.h>

namespace einkorn::arrays {
namespace {

TEST_CASE("a chunk is decoded again only once it has changed, or no reads are left to share it") {
  const auto decoder = std::make_shared<int>();
  int decodings = 0;
  const auto read = [&](const std::string& key, const Generation& generation) {
    const int before = decodings;
    decode_once({decoder.get(), key, generation, 0}, [&] {
      ++decodings;
      return Buffer::allocate(12 << 20);
    });
    return decodings - before;
  };
  auto first = keep_decodings(decoder);
  CHECK(read("a", "1") + read("a", "1") == 2);
  auto second = keep_decodings(decoder);
  CHECK(read("a", "1") + read("b", "1") + read("a", "1") + read("b", "1") == 2);
  CHECK(read("b", "2") == 1);
  CHECK_MESSAGE(read("a", "1") == 1, "the oldest made room");
  first = second = nullptr;
  CHECK(decoder.use_count() == 1);
  CHECK(read("a", "1") == 1);
}

}  // namespace
}  // namespace einkorn::arrays
