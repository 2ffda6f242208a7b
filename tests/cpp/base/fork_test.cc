#include "einkorn/base/fork.h"

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <thread>

namespace einkorn {
namespace {

TEST_CASE("a child makes for itself what a thread of its parent was making at the fork") {
  std::latch making(1);
  std::latch forked(1);
  const auto value = [&](int wanted) {
    return made_once([&] {
      if (wanted == 1) {
        making.count_down();
        forked.wait();
      }
      return new int(wanted);
    });
  };
  int slow_result = 0;
  std::thread slow([&] { slow_result = value(1); });
  making.wait();
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(value(2));
  }
  CHECK(value(3) == 3);
  forked.count_down();
  slow.join();
  CHECK(slow_result == 3);
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(WIFEXITED(status));
  CHECK(WEXITSTATUS(status) == 2);
}

}  // namespace
}  // namespace einkorn
