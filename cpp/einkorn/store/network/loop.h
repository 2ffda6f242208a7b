// The one thread that moves every request, on a libcurl multi handle whose connections all stores
// share. It starts on first use, and again after a fork.
//
// Work on it must be quick, and must not throw, block or take the interpreter's lock.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "einkorn/store/network/transfer.h"

namespace einkorn::network {

// Seconds on a clock that never jumps.
double steady_seconds();

// Any thread may call this.
void post_to_loop(std::function<void()> work);

// Only the loop's thread may call these.
void run_after(double seconds, std::function<void()> work);
// Transfers past what the limit on descriptors allows wait their turn.
std::uint64_t start_transfer(std::unique_ptr<Transfer> transfer);
// Its callback is not called. Does nothing if it has ended.
void cancel_transfer(std::uint64_t transfer);

}  // namespace einkorn::network
