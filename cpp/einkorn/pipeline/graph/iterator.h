// A running pipeline as its consumer sees it.
#pragma once

#include <atomic>
#include <optional>

#include "einkorn/pipeline/graph/stream.h"

namespace einkorn {

// Any thread may call it; calls take turns. A signal handler that runs while next is waiting may
// call state and close. The destructor stops the work, and waits for nothing.
//
// If memory runs out between the stages, or a restore fails and cannot be undone, the position is
// lost. Then next and state throw until a restore succeeds.
class Iterator {
 public:
  // Only the outermost iterator stamps its states with what fixes the order.
  Iterator(const StreamStagePtr& stage, StreamContext context, bool is_outermost);
  Iterator(const Iterator&) = delete;
  Iterator& operator=(const Iterator&) = delete;
  ~Iterator();

  // The next element, or nothing at the end. If the element failed this throws its error, and the
  // next call goes on after it.
  std::optional<Item> next();
  // The same, but an element's error stays in its item.
  std::optional<Item> next_item();

  State state();
  // If the state is refused, the position stays as it was. `check` compares the stamp.
  void restore(State state, bool check);

  void start();
  void close();

  Statistics& statistics() const { return *context_.statistics; }
  // How long calls of next have taken, and how long ago the first began.
  double seconds_waited() const { return seconds_waited_; }
  double seconds_running() const { return first_call_ == 0 ? 0 : last_return_ - first_call_; }

 private:
  class CallLock;

  const OrderStamp& stamp();
  void throw_if_lost() const;

  StreamContext context_;
  StreamStagePtr stamped_stage_;     // Null unless it is the outermost.
  std::optional<OrderStamp> stamp_;  // Made on first use, since fingerprints take reads.
  StreamPtr stream_;
  std::uint64_t fork_generation_;
  std::recursive_timed_mutex mutex_;
  int depth_ = 0;
  bool stream_closed_ = false;
  bool is_lost_ = false;
  std::atomic<double> seconds_waited_{0};
  std::atomic<double> first_call_{0};
  std::atomic<double> last_return_{0};
};

}  // namespace einkorn
