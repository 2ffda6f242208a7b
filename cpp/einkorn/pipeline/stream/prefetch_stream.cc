#include "einkorn/pipeline/stream/prefetch_stream.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "einkorn/base/error.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/base/threads.h"
#include "einkorn/pipeline/execution/activity.h"

namespace einkorn {
namespace {

constexpr std::size_t small_bytes = std::size_t{256} << 10;
constexpr std::int64_t most_small_entries = 256;

// What the consumer and the producer share. The parent is the producer's while it is running.
struct PrefetchQueue {
  struct Entry {
    Item item;
    State state;  // After the item.
    std::size_t bytes = 0;
    bool is_end = false;
  };

  Entry read_entry() {
    if (!unfinished) {
      Entry entry;
      entry.is_end = !parent->next(entry.item);
      unfinished = std::move(entry);
    }
    unfinished->state = parent->state();
    unfinished->bytes = unfinished->item.value.bytes();
    return *std::exchange(unfinished, std::nullopt);
  }

  bool has_room() const {
    return entries.empty() || (std::ssize(entries) < most_entries && bytes < most_bytes);
  }

  void fill(std::unique_lock<std::mutex>& lock) {
    for (bool more = true; more;) {
      if (!has_room()) unlock_interpreter();
      room.wait(lock, [&] { return stopping || has_room(); });
      if (stopping) break;
      lock.unlock();
      Entry entry = read_entry();
      more = !entry.is_end;
      lock.lock();
      if (grows_for_small) {
        const auto fitting = static_cast<std::int64_t>(small_bytes / (entry.bytes + 1));
        most_entries = std::max(buffer_size, std::min(fitting, most_small_entries));
      }
      bytes += entry.bytes;
      entries.push_back(std::move(entry));
      changed.notify_all();
    }
  }

  void produce() {
    const Activity activity;
    std::unique_lock lock(mutex);
    try {
      fill(lock);
    } catch (...) {
      const std::exception_ptr error = capture_error();
      if (!lock) lock.lock();
      thrown = error;
    }
    if (closes_parent) {
      lock.unlock();
      try {
        parent->close();
      } catch (...) {
        capture_error();  // Nobody is left to tell.
      }
      lock.lock();
    }
    running = false;
    changed.notify_all();
  }

  StreamPtr parent;
  std::optional<Entry> unfinished;  // It has been read, and its state could not be taken yet.
  std::int64_t buffer_size = 0;
  bool grows_for_small = false;
  std::int64_t most_entries = 0;
  std::size_t most_bytes = 0;
  std::mutex mutex;
  std::condition_variable changed;
  std::condition_variable room;
  std::deque<Entry> entries;
  std::exception_ptr thrown;  // It comes after the entries.
  std::size_t bytes = 0;
  bool running = false;
  bool stopping = false;
  bool closes_parent = false;
};

class PrefetchStream final : public Stream {
 public:
  PrefetchStream(const StreamStage& parent, std::int64_t buffer_size, bool grows_for_small,
                 StreamContext context)
      : closed_(std::exchange(context.closed, parent_closed_)) {
    queue_->parent = parent.open(context);
    queue_->grows_for_small = grows_for_small;
    queue_->most_entries = queue_->buffer_size = buffer_size;
    queue_->most_bytes = context.share_of(std::nullopt);
  }
  PrefetchStream(const PrefetchStream&) = delete;
  PrefetchStream& operator=(const PrefetchStream&) = delete;

  ~PrefetchStream() override {
    parent_closed_->set();
    const std::lock_guard lock(queue_->mutex);
    ask_to_stop();
  }

  bool next(Item& item) override {
    PrefetchQueue& queue = *queue_;
    start();
    std::unique_lock lock(queue.mutex);
    const auto is_ready = [&] {
      return !queue.entries.empty() || (queue.thrown && !queue.running) || closed_->is_set();
    };
    if (!is_ready()) {
      const double start = now_in_seconds();
      wait_interruptibly(queue.changed, lock, is_ready);
      // A signal that came during a short wait is handled before the element is taken, not after.
      lock.unlock();
      if (now_in_seconds() > start + 1e-3) check_interrupt();
      lock.lock();
    }
    closed_->throw_if_set();
    if (queue.entries.empty()) std::rethrow_exception(std::exchange(queue.thrown, nullptr));
    PrefetchQueue::Entry entry = std::move(queue.entries.front());
    queue.entries.pop_front();
    queue.bytes -= entry.bytes;
    // Waking the producer for each element would cost more than a cheap element does.
    if (std::ssize(queue.entries) <= queue.most_entries - 1 - queue.most_entries / 8)
      queue.room.notify_one();
    lock.unlock();
    handed_out_ = std::move(entry.state);
    item = std::move(entry.item);
    return !entry.is_end;
  }

  State state() override { return handed_out_ ? *handed_out_ : queue_->parent->state(); }

  void restore(const State& state) override {
    std::deque<PrefetchQueue::Entry> dropped;
    wait_until_stopped();
    dropped.swap(queue_->entries);
    queue_->unfinished.reset();
    queue_->thrown = nullptr;
    queue_->bytes = 0;
    handed_out_.reset();
    queue_->parent->restore(state);
  }

  void start() override {
    if (!handed_out_) handed_out_ = queue_->parent->state();
    if (queue_->stopping) wait_until_stopped();
    const std::lock_guard lock(queue_->mutex);
    const auto& entries = queue_->entries;
    if (queue_->running || queue_->thrown || (!entries.empty() && entries.back().is_end)) return;
    if (!try_post(Pool::elastic, [queue = queue_] { queue->produce(); })) {
      std::rethrow_exception(no_thread_error());
    }
    queue_->running = true;
  }

  void close() override {
    parent_closed_->set();
    unlock_interpreter();
    std::deque<PrefetchQueue::Entry> dropped;
    std::unique_lock lock(queue_->mutex);
    ask_to_stop();
    // A source may be blocked for good. The producer then closes the parent, if it ever returns.
    const bool stopped = queue_->changed.wait_for(lock, std::chrono::milliseconds(200),
                                                  [&] { return !queue_->running; });
    queue_->closes_parent = !stopped;
    dropped.swap(queue_->entries);
    lock.unlock();
    if (stopped) queue_->parent->close();
  }

 private:
  void ask_to_stop() {
    queue_->stopping = true;
    queue_->room.notify_one();
  }

  void wait_until_stopped() {
    std::unique_lock lock(queue_->mutex);
    ask_to_stop();
    wait_interruptibly(queue_->changed, lock,
                       [&] { return !queue_->running || closed_->is_set(); });
    closed_->throw_if_set();
    queue_->stopping = false;
  }

  std::shared_ptr<PrefetchQueue> queue_ = std::make_shared<PrefetchQueue>();
  std::shared_ptr<CloseFlag> parent_closed_ = std::make_shared<CloseFlag>();
  std::shared_ptr<CloseFlag> closed_;
  std::optional<State> handed_out_;  // Empty only while the producer has read nothing.
};

}  // namespace

StreamStagePtr prefetch_stage(const StreamStagePtr& parent, std::int64_t buffer_size,
                              std::function<void(StreamContext&)> adjust) {
  if (buffer_size < 0) {
    throw InvalidArgumentError("`prefetch_buffer_size` must be greater than or equal to 0, got " +
                               std::to_string(buffer_size));
  }
  StreamTraits traits = traits_after({parent});
  traits.read_options = ReadOptions::inline_reads();
  traits.has_dear_state &= buffer_size == 0;
  const auto open = [parent, buffer_size,
                     adjust = std::move(adjust)](StreamContext context) -> StreamPtr {
    if (adjust) adjust(context);
    if (buffer_size == 0) return parent->open(context);
    return std::make_unique<PrefetchStream>(*parent, buffer_size, static_cast<bool>(adjust),
                                            std::move(context));
  };
  return make_stream_stage({{parent}, open, "", traits, StateWrapping()});
}

}  // namespace einkorn
