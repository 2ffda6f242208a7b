#include "einkorn/array/chunks/write_queue.h"

#include <algorithm>
#include <deque>
#include <list>
#include <map>

#include "einkorn/base/interpreter.h"
#include "einkorn/base/threads.h"
#include "einkorn/kvstore/change_order.h"

namespace einkorn::arrays {
namespace {

constexpr std::size_t max_running_batches = 8;

class WriteQueues {
 public:
  void add(const void* owner, PendingWrite write, WriteBatch store) {
    std::unique_lock lock(mutex_);
    Queue& queue = queues_[owner];
    queue.waiting.push_back(std::move(write));
    if (!queue.store) queue.store = std::move(store);
    // A thread that is not busy is about to look for a batch.
    if (queue.threads > queue.busy || queue.threads == max_running_batches || !queue.has_work()) {
      return;
    }
    ++queue.threads;
    lock.unlock();
    post_elastic([this, owner, &queue] { serve(owner, queue); });
  }

 private:
  struct Queue {
    bool is_blocked(const Box& footprint) const {
      return std::any_of(running.begin(), running.end(),
                         [&](const Box& box) { return boxes_meet(box, footprint); });
    }
    bool has_work() const { return !waiting.empty() && !is_blocked(waiting.front().footprint); }

    // Takes the writes that may run now, as many as there is memory for, and gives their hull.
    void take(std::vector<PendingWrite>& batch, std::list<Box>& hull) {
      try {
        Box& box = hull.emplace_back(waiting.front().footprint);
        for (; has_work(); waiting.pop_front()) {
          batch.push_back(std::move(waiting.front()));
          for (std::size_t i = 0; i < box.size(); ++i)
            box[i] = box[i].hull(batch.back().footprint[i]);
        }
      } catch (const std::bad_alloc&) {
        if (batch.empty()) waiting.front().error = std::current_exception();
      }
    }

    WriteBatch store;
    std::deque<PendingWrite> waiting;
    std::list<Box> running;
    std::size_t threads = 0;
    std::size_t busy = 0;
  };

  void serve(const void* owner, Queue& queue) {
    WriteBatch retired;
    std::unique_lock lock(mutex_);
    while (queue.has_work()) {
      ++queue.busy;
      serve_batch(queue, lock);
      unlock_interpreter();
      lock.lock();
      --queue.busy;
    }
    if (--queue.threads > 0) return;
    retired.swap(queue.store);
    queues_.erase(owner);
  }

  // It returns without the lock.
  static void serve_batch(Queue& queue, std::unique_lock<std::mutex>& lock) {
    std::vector<PendingWrite> batch;
    std::list<Box> hull;
    queue.take(batch, hull);
    if (batch.empty()) {
      PendingWrite refused = std::move(queue.waiting.front());
      queue.waiting.pop_front();
      lock.unlock();
      return finish(refused, nullptr);
    }
    const auto position = hull.begin();
    queue.running.splice(queue.running.end(), hull);
    lock.unlock();
    std::exception_ptr error;
    try {
      std::erase_if(batch, [](const PendingWrite& write) { return write.commit.state()->done(); });
      queue.store(batch);
    } catch (...) {
      error = capture_error();
    }
    unlock_interpreter();
    // A callback may write to the same chunks.
    lock.lock();
    queue.running.erase(position);
    lock.unlock();
    for (PendingWrite& write : batch) finish(write, error);
  }

  static void finish(PendingWrite& write, const std::exception_ptr& error) {
    write.source = {};
    if (write.error || error) write.commit.state()->set_error(write.error ? write.error : error);
    write.commit.state()->set_value(Done());
  }

  std::mutex mutex_;
  std::map<const void*, Queue> queues_;
};

PerProcess<WriteQueues> write_queues;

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

}  // namespace einkorn::arrays
