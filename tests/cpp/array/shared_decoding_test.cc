#include "einkorn/array/chunks/shared_decoding.h"

#include <doctest/doctest.h>

#include <array>

namespace einkorn::arrays {
namespace {

TEST_CASE("a chunk is decoded again only once it has changed, or no reads are left to share it") {
  const auto decoder = std::make_shared<int>();
  int decodings = 0;
  const auto read = [&](const std::string& key, const Generation& generation) {
    const int before = decodings;
    decode_once({decoder.get(), key, generation, 0}, true, [&] {
      ++decodings;
      return Buffer::allocate(12 << 20);
    });
    return decodings - before;
  };
  auto first = keep_decodings(decoder);
  CHECK(read("a", "1") + read("a", "1") == 1);
  CHECK_MESSAGE(read("b", "1") + read("a", "1") + read("c", "1") == 3, "one holder keeps one");
  auto second = keep_decodings(decoder);
  CHECK(read("a", "1") + read("b", "1") + read("a", "1") + read("b", "1") == 2);
  CHECK(read("b", "2") == 1);
  CHECK_MESSAGE(read("a", "1") == 1, "the oldest made room");
  first = second = nullptr;
  CHECK(decoder.use_count() == 1);
  CHECK(read("a", "1") == 1);
}

TEST_CASE("what is kept has one limit for all arrays, and leaves out doubtful versions") {
  const auto one = std::make_shared<int>();
  const auto other = std::make_shared<int>();
  const std::array held{keep_decodings(one), keep_decodings(one), keep_decodings(other),
                        keep_decodings(other)};
  const auto decodes = [](const std::shared_ptr<int>& decoder, bool may_keep) {
    bool has_decoded = false;
    decode_once({decoder.get(), "a", "1", 0}, may_keep, [&] {
      has_decoded = true;
      return Buffer::allocate(20 << 20);
    });
    return has_decoded;
  };
  CHECK(decodes(one, false));
  CHECK(decodes(one, true));
  CHECK_FALSE(decodes(one, true));
  CHECK(decodes(other, true));
  CHECK(decodes(one, true));
}

}  // namespace
}  // namespace einkorn::arrays
