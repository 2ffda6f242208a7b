// Keeps the threads that read one sequence near each other, since a cache that is just large enough
// for one place in it cannot serve several. Any thread may use one, also after a fork.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <set>

#include "einkorn/sources/fork_local.h"

namespace einkorn {

class Pacer {
  struct Readers {
    std::mutex mutex;
    std::condition_variable moved;
    std::multiset<std::int64_t> positions;
  };

 public:
  // One thread's place in the sequence, for as long as it lives.
  class Place {
   public:
    Place(const Pacer& pacer, std::int64_t position) : readers_(pacer.readers_.get()) {
      const std::lock_guard lock(readers_.mutex);
      own_ = readers_.positions.insert(position);
    }
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place() {
      const std::lock_guard lock(readers_.mutex);
      readers_.positions.erase(own_);
      readers_.moved.notify_all();
    }

    // Returns the position of the hindmost reader.
    std::int64_t move_to(std::int64_t position) {
      const std::lock_guard lock(readers_.mutex);
      readers_.positions.erase(own_);
      own_ = readers_.positions.insert(position);
      readers_.moved.notify_all();
      return hindmost();
    }

    // The same, once that is no longer `known` or a moment has passed.
    std::int64_t wait(std::int64_t known) {
      std::unique_lock lock(readers_.mutex);
      readers_.moved.wait_for(lock, std::chrono::milliseconds(20),
                              [&] { return hindmost() != known; });
      return hindmost();
    }

   private:
    // A reader that is further behind must be another iterator's.
    std::int64_t hindmost() const { return *readers_.positions.lower_bound(*own_ - 16384); }

    Readers& readers_;
    std::multiset<std::int64_t>::iterator own_;
  };

 private:
  ForkLocal<Readers> readers_;
};

}  // namespace einkorn
