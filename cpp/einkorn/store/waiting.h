// Waiting for requests to a remote store, in a way that Ctrl-C and cancellation can end.
#pragma once

#include <cstddef>
#include <functional>

#include "einkorn/base/future.h"

namespace einkorn {

// While one lives, this thread's calls of await() throw a CancelledError soon after `condition`
// holds. Other threads may call the condition too.
class CancellationScope {
 public:
  explicit CancellationScope(std::function<bool()> condition);
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope();

  // Whether its condition holds, or that of one made before it on its thread.
  bool holds() const { return condition_() || (outer_ != nullptr && outer_->holds()); }

 private:
  std::function<bool()> condition_;
  const CancellationScope* outer_;
};

// Throws a CancelledError if a condition of this thread's holds.
void throw_if_cancelled();

// Returns once the request is done. If the wait is interrupted or given up, cancels it and throws.
void await_done(FutureState& request);

template <typename T>
T await(const Future<T>& request) {
  await_done(*request.state());
  return request.get();
}

// Like blocking_for, for calls that await. After an exception or Ctrl-C, they all give up.
void awaiting_for(std::size_t count, int threads, const std::function<void(std::size_t)>& body);

}  // namespace einkorn
