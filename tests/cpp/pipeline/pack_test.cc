#include <doctest/doctest.h>
#include <unistd.h>

#include <filesystem>
#include <numeric>

#include "einkorn/pipeline.h"
#include "einkorn/record/tokens/token_writer.h"

namespace einkorn {
namespace {

// Its tokens count from 1. Returns how many there are.
std::int64_t write_counting_corpus(const std::string& path) {
  TokenFileWriter writer(path, "uint16");
  std::int32_t next = 1;
  for (std::int64_t document = 0; document < 900; ++document) {
    std::vector<std::int32_t> ids(static_cast<std::size_t>(document * 7 % 101));
    std::iota(ids.begin(), ids.end(), next);
    next += static_cast<std::int32_t>(ids.size());
    writer.write(make_tensor({std::ssize(ids)}, ids));
  }
  writer.close();
  return next - 1;
}

TEST_CASE("each token of a file is a target once, mapped or not, on all threads") {
  const auto folder =
      std::filesystem::temp_directory_path() / ("einkorn-pack-" + std::to_string(::getpid()));
  for (const std::string& path :
       {(folder / "a.bin").string(), std::string("memory://pack/a.bin")}) {
    const std::int64_t tokens = write_counting_corpus(path);
    const MapDataset documents = MapDataset::source(sources::token_files({path})).shuffle(0);
    for (const bool whole : {false, true}) {
      const MapDataset rows = documents.pack(101, {.overlap = whole ? 0 : 1, .whole = whole});
      std::vector<int> counts(static_cast<std::size_t>(tokens) + 1);
      for (Element& batch : rows.shuffle(1).map(ops::next_token_targets()).batch(4)) {
        for (const std::int32_t target : values_of<std::int32_t>(batch.as_dict().at("targets"))) {
          if (target != -100) ++counts.at(static_cast<std::size_t>(target));
        }
      }
      // But for the first of each of the 891 documents that are not empty.
      CHECK(std::ranges::count(counts, 1) == tokens - 891);
      CHECK(std::ranges::max(counts) == 1);
    }
  }
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace einkorn
