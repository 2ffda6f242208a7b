// Chunks whose checksums are right and whose contents are not.
#include "einkorn/record/array_record/record_group.h"

#include <doctest/doctest.h>

#include "einkorn/base/error.h"
#include "einkorn/record/array_record/transposed.h"

namespace einkorn::riegeli {
namespace {

TEST_CASE("a malformed chunk is refused, or else gives records of the stated size") {
  const std::string_view records[] = {"\x08\x96\x01\x12\x04\x0a\x02hi", "", "\xff text",
                                      "\x0d....\x08\x01"};
  const Packer packer(Compression::none);
  for (const ChunkType type : {ChunkType::simple, ChunkType::transposed}) {
    const std::string good = type == ChunkType::simple ? encode_simple(records, packer)
                                                       : encode_transposed(records, packer, 8);
    const RecordGroup whole = decode_group({type, 4, 22, good}, nullptr);
    for (std::size_t i = 0; i < 4; ++i) CHECK(whole[i] == records[i]);
    int refused = 0;
    for (std::size_t at = 0; at < good.size(); ++at) {
      for (int byte = 0; byte < 256; byte += at % 3 + 1) {
        std::string bad = good;
        bad[at] = static_cast<char>(byte);
        try {
          const RecordGroup group = decode_group({type, 4, 22, bad}, nullptr);
          CHECK((group.size() == 4 && group.ends.back() == 22 && group.values.size() == 22));
        } catch (const CorruptDataError&) {
          ++refused;
        }
      }
    }
    CHECK(refused > 500);
  }
}

TEST_CASE("absurd sizes are refused before anything is allocated") {
  const std::string_view record = "abc";
  const std::string data = encode_simple({&record, 1}, Packer(Compression::zstd));
  const std::uint64_t absurd = std::uint64_t{1} << 55;
  CHECK_THROWS_AS(decode_lone_record({ChunkType::simple, 1, absurd, data}, nullptr),
                  LimitExceededError);
  CHECK_THROWS_AS(decode_group({ChunkType::simple, absurd, 3, data}, nullptr), CorruptDataError);
}

}  // namespace
}  // namespace einkorn::riegeli
