#include "einkorn/pipeline/graph/iterator.h"

#include <new>
#include <tuple>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"
#include "einkorn/base/interpreter.h"

namespace einkorn {

// One call's exclusive use of the stream.
class Iterator::CallLock {
 public:
  CallLock(Iterator& iterator, bool moves)
      : iterator_(iterator), lock_(iterator.mutex_, std::defer_lock) {
    if (iterator.fork_generation_ != fork_generation()) {
      throw InvalidArgumentError(
          "this iterator was made before the process forked, and its threads are not in this one; "
          "make a new iterator here, and restore a state that was saved before the fork");
    }
    if (!lock_.try_lock()) {
      unlock_interpreter();
      while (!lock_.try_lock_for(std::chrono::milliseconds(50))) check_interrupt();
    }
    if (moves) iterator.context_.closed->throw_if_set();
    if (moves && iterator.depth_ > 0) {
      throw InvalidArgumentError("the iterator cannot be moved from inside one of its own calls");
    }
    ++iterator.depth_;
  }
  CallLock(const CallLock&) = delete;
  CallLock& operator=(const CallLock&) = delete;
  ~CallLock() { --iterator_.depth_; }

 private:
  Iterator& iterator_;
  std::unique_lock<std::recursive_timed_mutex> lock_;
};

Iterator::Iterator(const StreamStagePtr& stage, StreamContext context, bool is_outermost)
    : context_(std::move(context)),
      stamped_stage_(is_outermost ? stage : nullptr),
      stream_(stage->open(context_)),
      fork_generation_(fork_generation()) {}

Iterator::~Iterator() {
  // In a child of fork, the stream's locks may be held by threads that are gone.
  if (fork_generation_ != fork_generation()) std::ignore = stream_.release();
  context_.closed->set();
}

std::optional<Item> Iterator::next() {
  std::optional<Item> item = next_item();
  if (item && item->error) std::rethrow_exception(item->error);
  return item;
}

std::optional<Item> Iterator::next_item() {
  Item item;
  try {
    const CallLock call(*this, true);
    const double start = now_in_seconds();
    if (first_call_ == 0) first_call_ = start;
    throw_if_lost();
    bool more = false;
    try {
      more = stream_->next(item);
    } catch (const std::bad_alloc&) {
      is_lost_ = true;
      throw;
    }
    const double end = now_in_seconds();
    last_return_.store(end, std::memory_order_relaxed);
    seconds_waited_.store(seconds_waited_ + end - start, std::memory_order_relaxed);
    if (!more) return std::nullopt;
  } catch (const CancelledError&) {
    // Whoever closed the iterator during this call left the stream to it.
    if (context_.closed->is_set()) close();
    throw;
  }
  return item;
}

State Iterator::state() {
  const CallLock call(*this, false);
  throw_if_lost();
  State state = stream_->state();
  if (stamped_stage_) stamp().add_to(state);
  return state;
}

void Iterator::restore(State state, bool check) {
  const CallLock call(*this, true);
  if (stamped_stage_) {
    const std::optional<Element> saved = OrderStamp::take_from(state);
    if (saved && check) stamp().check(*saved, state);
  }
  const std::optional<State> before = is_lost_ ? std::nullopt : std::optional(stream_->state());
  is_lost_ = true;
  try {
    stream_->restore(state);
  } catch (...) {
    const auto refusal = capture_error();
    try {
      if (before) stream_->restore(*before);
      is_lost_ = !before;
    } catch (...) {
      capture_error();  // The first error says why.
    }
    std::rethrow_exception(refusal);
  }
  is_lost_ = false;
}

const OrderStamp& Iterator::stamp() {
  if (stamp_) return *stamp_;
  OrderLines lines;
  OrderLines fingerprints;
  stamped_stage_->describe_order(lines);
  stamped_stage_->list_fingerprints(fingerprints);
  return stamp_.emplace(lines, fingerprints);
}

void Iterator::throw_if_lost() const {
  if (!is_lost_) return;
  throw InvalidArgumentError(
      "the iterator has lost its position, because memory ran out or set_state failed half way; "
      "call set_state with a saved state, or make a new iterator");
}

void Iterator::start() {
  const CallLock call(*this, true);
  throw_if_lost();
  try {
    stream_->start();
  } catch (const std::bad_alloc&) {
    is_lost_ = true;
    throw;
  }
}

void Iterator::close() {
  if (fork_generation_ != fork_generation()) return;
  context_.closed->set();
  unlock_interpreter();
  // A call on another thread may be stuck in a user's function.
  const std::unique_lock lock(mutex_, std::chrono::milliseconds(200));
  if (lock && depth_ == 0 && !std::exchange(stream_closed_, true)) stream_->close();
}

}  // namespace einkorn
