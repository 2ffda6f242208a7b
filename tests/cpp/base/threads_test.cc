#include "einkorn/base/threads.h"

#include <doctest/doctest.h>

#include <atomic>
#include <latch>
#include <memory>
#include <vector>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

TEST_CASE("parallel_for calls each index once, nested too, and passes an error on") {
  std::vector<std::atomic<int>> calls(400);
  parallel_for(
      20, [&](std::size_t i) { parallel_for(20, [&](std::size_t j) { ++calls[20 * i + j]; }); });
  for (const auto& count : calls) CHECK(count == 1);
  const auto fail_once = [](std::size_t i) {
    if (i == 7) throw IoError("seven");
  };
  CHECK_THROWS_AS(parallel_for(20, fail_once), IoError);
}

TEST_CASE("elastic threads all run at once, however many cores there are") {
  const int count = 4 * core_count();
  const auto all_started = std::make_shared<std::latch>(count + 1);
  const auto started = std::make_shared<std::atomic<int>>(0);
  for (int i = 0; i < count; ++i) {
    post_elastic([all_started, started] {
      ++*started;
      all_started->arrive_and_wait();
    });
  }
  all_started->arrive_and_wait();
  CHECK(*started == count);
}

}  // namespace
}  // namespace einkorn
