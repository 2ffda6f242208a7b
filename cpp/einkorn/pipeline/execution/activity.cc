#include "einkorn/pipeline/execution/activity.h"

#include <atomic>
#include <chrono>
#include <ctime>
#include <thread>

#include "einkorn/base/fork.h"
#include "einkorn/base/interpreter.h"

namespace einkorn {
namespace {

PerProcess<std::atomic<int>> active_threads;

}  // namespace

Activity::Activity() { ++active_threads.get(); }
Activity::~Activity() { --active_threads.get(); }

void wait_for_activity_to_end() {
  constexpr int most_tenths_of_a_second = 30;
  unlock_interpreter();
  for (int tenth = 0; tenth < most_tenths_of_a_second; ++tenth) {
    const std::clock_t cpu_before = std::clock();
    for (int poll = 0; poll < 50; ++poll) {
      if (active_threads.get() == 0) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    if (std::clock() - cpu_before < CLOCKS_PER_SEC / 100) return;
  }
}

}  // namespace einkorn
