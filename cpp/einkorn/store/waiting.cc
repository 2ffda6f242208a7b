#include "einkorn/store/waiting.h"

#include "einkorn/base/threads.h"

namespace einkorn {
namespace {

thread_local const CancellationScope* innermost_condition = nullptr;

}  // namespace

CancellationScope::CancellationScope(std::function<bool()> condition)
    : condition_(std::move(condition)), outer_(std::exchange(innermost_condition, this)) {}

CancellationScope::~CancellationScope() { innermost_condition = outer_; }

void throw_if_cancelled() {
  if (innermost_condition != nullptr && innermost_condition->holds()) {
    throw CancelledError("the operation was cancelled");
  }
}

void await_done(FutureState& request) {
  if (request.done()) return;
  try {
    const IdleWait idle;
    while (!request.wait(0.05)) throw_if_cancelled();
  } catch (...) {
    request.cancel();
    throw;
  }
}

void awaiting_for(std::size_t count, int threads, const std::function<void(std::size_t)>& body) {
  if (count <= 1) return blocking_for(count, 1, body);
  const CancellationScope* callers = innermost_condition;
  // The first exception stops the others, and theirs are only its echo.
  FutureState failure;
  const auto guarded = [&](std::size_t i) {
    const CancellationScope stop(
        [&] { return failure.done() || (callers != nullptr && callers->holds()); });
    try {
      throw_if_cancelled();
      body(i);
    } catch (...) {
      failure.set_error(capture_error());
      throw;
    }
  };
  // This thread takes no part, so that it is free to notice Ctrl-C.
  const Future<Done> ended;
  post_elastic([&, state = ended.state()] {
    try {
      blocking_for(count, threads, guarded);
    } catch (...) {
      failure.set_error(capture_error());
    }
    state->set_value(Done());
  });
  while (!ended.state()->done()) {
    try {
      const IdleWait idle;
      ended.state()->wait();
    } catch (...) {
      failure.set_error(capture_error());
    }
  }
  if (failure.done()) std::rethrow_exception(failure.error());
}

}  // namespace einkorn
