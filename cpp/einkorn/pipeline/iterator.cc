#include "einkorn/pipeline/iterator.h"

#include <tuple>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"
#include "einkorn/base/host.h"

namespace einkorn {

// One call's exclusive use of the stream.
class Iterator::Turn {
 public:
  Turn(Iterator& iterator, bool moves)
      : iterator_(iterator), lock_(iterator.mutex_, std::defer_lock) {
    if (iterator.fork_generation_ != fork_generation()) {
      throw InvalidArgumentError(
          "this iterator was made before the process forked, and its threads are not in this one; "
          "make a new iterator here, and restore a state that was saved before the fork");
    }
    if (!lock_.try_lock()) {
      unlock_host();
      while (!lock_.try_lock_for(std::chrono::milliseconds(50))) check_interrupt();
    }
    if (moves) iterator.context_.closed->throw_if_set();
    if (moves && iterator.depth_ > 0) {
      throw InvalidArgumentError("the iterator cannot be moved from inside one of its own calls");
    }
    ++iterator.depth_;
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { --iterator_.depth_; }

 private:
  Iterator& iterator_;
  std::unique_lock<std::recursive_timed_mutex> lock_;
};

Iterator::Iterator(const StreamStagePtr& stage, StreamContext context, bool is_outermost)
    : context_(std::move(context)),
      stream_(stage->open(context_)),
      fork_generation_(fork_generation()) {
  if (!is_outermost) return;
  std::vector<std::string> lines;
  stage->describe_order(lines);
  stamp_.emplace(std::move(lines));
}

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
    const Turn turn(*this, true);
    const double start = now_in_seconds();
    if (first_call_ == 0) first_call_ = start;
    const bool more = stream_->next(item);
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
  const Turn turn(*this, false);
  State state = stream_->state();
  if (stamp_) stamp_->add_to(state);
  return state;
}

void Iterator::restore(State state, bool check) {
  const Turn turn(*this, true);
  if (stamp_) stamp_->remove_from(state, check);
  const State before = stream_->state();
  try {
    stream_->restore(state);
  } catch (...) {
    const auto refusal = capture_error();
    try {
      stream_->restore(before);
    } catch (...) {
      capture_error();  // A user's iterator that takes no state at all. The first error says why.
    }
    std::rethrow_exception(refusal);
  }
}

void Iterator::start() {
  const Turn turn(*this, true);
  stream_->start();
}

void Iterator::close() {
  if (fork_generation_ != fork_generation()) return;
  context_.closed->set();
  unlock_host();
  // A call on another thread may be stuck in a user's function.
  const std::unique_lock lock(mutex_, std::chrono::milliseconds(200));
  if (lock && depth_ == 0 && !std::exchange(stream_closed_, true)) stream_->close();
}

}  // namespace einkorn
