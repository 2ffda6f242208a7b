#include "einkorn/array/write_queue.h"

#include <algorithm>
#include <deque>
#include <list>
#include <map>

#include "einkorn/base/host.h"
#include "einkorn/base/threads.h"

namespace einkorn::arrays {
namespace {

constexpr std::size_t max_running_batches = 8;

bool boxes_meet(const Box& a, const Box& b) {
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (a[i].intersect(b[i]).empty()) return false;
  }
  return true;
}

class WriteQueues {
 public:
  void add(const void* owner, PendingWrite write, WriteBatch store) {
    const std::lock_guard lock(mutex_);
    Queue& queue = queues_[owner];
    if (!queue.store) queue.store = std::move(store);
    queue.waiting.push_back(std::move(write));
    wake(owner, queue);
  }

 private:
  struct Queue {
    bool is_blocked(const Box& footprint) const {
      return std::any_of(running.begin(), running.end(),
                         [&](const Box& box) { return boxes_meet(box, footprint); });
    }
    bool has_work() const { return !waiting.empty() && !is_blocked(waiting.front().footprint); }

    WriteBatch store;
    std::deque<PendingWrite> waiting;
    std::list<Box> running;
    std::size_t threads = 0;
  };

  void wake(const void* owner, Queue& queue) {
    // A thread that is not running a batch is about to look for one.
    if (queue.threads > queue.running.size() || queue.threads == max_running_batches ||
        !queue.has_work()) {
      return;
    }
    post_elastic([this, owner, &queue] { serve(owner, queue); });
    ++queue.threads;
  }

  void serve(const void* owner, Queue& queue) {
    WriteBatch retired;
    std::unique_lock lock(mutex_);
    while (queue.has_work()) {
      std::vector<PendingWrite> batch;
      Box hull = queue.waiting.front().footprint;
      for (; queue.has_work(); queue.waiting.pop_front()) {
        batch.push_back(std::move(queue.waiting.front()));
        for (std::size_t i = 0; i < hull.size(); ++i)
          hull[i] = hull[i].hull(batch.back().footprint[i]);
      }
      const auto position = queue.running.insert(queue.running.end(), hull);
      lock.unlock();
      store_batch(queue.store, std::move(batch));
      unlock_host();
      lock.lock();
      queue.running.erase(position);
    }
    if (--queue.threads > 0) return;
    retired.swap(queue.store);
    queues_.erase(owner);
  }

  static void store_batch(const WriteBatch& store, std::vector<PendingWrite> batch) {
    std::erase_if(batch, [](const PendingWrite& write) { return write.commit.state()->done(); });
    std::exception_ptr error;
    try {
      store(batch);
    } catch (...) {
      error = capture_error();
    }
    for (PendingWrite& write : batch) {
      write.source = {};
      if (write.error || error) write.commit.state()->set_error(write.error ? write.error : error);
      write.commit.state()->set_value(Done());
    }
  }

  std::mutex mutex_;
  std::map<const void*, Queue> queues_;
};

struct TrackedWrites {
  std::mutex mutex;
  std::condition_variable none_left;
  std::size_t count = 0;
};

PerProcess<WriteQueues> write_queues;
PerProcess<TrackedWrites> tracked_writes;

}  // namespace

Future<Done> queue_write(const void* owner, PendingWrite write, WriteBatch store) {
  Future<Done> commit = write.commit;
  write_queues.get().add(owner, std::move(write), std::move(store));
  return commit;
}

Box cells_touched(const Box& box, std::span<const Index> origin,
                  std::span<const Index> cell_shape) {
  Box cells;
  for (std::size_t i = 0; i < box.size(); ++i) {
    cells.push_back({floor_divide(box[i].min - origin[i], cell_shape[i]),
                     floor_divide(box[i].max - origin[i], cell_shape[i])});
  }
  return cells;
}

void track_write(const std::shared_ptr<FutureState>& write) {
  TrackedWrites& tracked = tracked_writes.get();
  {
    const std::lock_guard lock(tracked.mutex);
    ++tracked.count;
  }
  write->when_done([&tracked] {
    const std::lock_guard lock(tracked.mutex);
    if (--tracked.count == 0) tracked.none_left.notify_all();
  });
}

void wait_for_tracked_writes() {
  TrackedWrites& tracked = tracked_writes.get();
  std::unique_lock lock(tracked.mutex);
  wait_interruptibly(tracked.none_left, lock, [&] { return tracked.count == 0; });
}

}  // namespace einkorn::arrays
