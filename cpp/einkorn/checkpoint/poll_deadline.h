// Paces a host's looks at a store, and says when news of the others has been too long in coming.
#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include "einkorn/base/interpreter.h"
#include "einkorn/checkpoint/manifest.h"
#include "einkorn/store/waiting.h"

namespace einkorn::checkpoint {

class PollDeadline {
 public:
  PollDeadline(const KvStore& folder, double seconds)
      : shortest_(folder.store->is_remote() ? 0.02 : 0.002), limit_(seconds) {}

  void renew() { since_ = Clock::now(); }

  // False once the time is up. A wait is overslept by a quarter, and by a second at most.
  bool pause() const {
    throw_if_cancelled();
    check_interrupt();
    const Seconds waited = Clock::now() - since_;
    std::this_thread::sleep_for(std::clamp(waited / 4, shortest_, Seconds(1)));
    return waited < limit_;
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  Seconds shortest_;
  Seconds limit_;
  Clock::time_point since_ = Clock::now();
};

}  // namespace einkorn::checkpoint
