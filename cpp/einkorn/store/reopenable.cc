#include "einkorn/store/reopenable.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <mutex>

#include "einkorn/base/fork.h"

namespace einkorn {

struct Reopenable::Slot {
  std::mutex* mutex = nullptr;
  ObjectPtr object;
  bool used = false;
};

namespace {

// The open slots, closed in the order of a clock hand that spares those used since it last passed.
class OpenSlots {
 public:
  static OpenSlots& get() {
    return made_once([] { return new OpenSlots; });
  }

  // Slots share a few mutexes, since fork() has to know each.
  std::mutex& next_mutex() { return stripes_[next_stripe_++ % stripes_.size()].mutex; }

  void add(const std::shared_ptr<Reopenable::Slot>& added) {
    push(added);
    const std::size_t limit = open_limit();
    std::weak_ptr<Reopenable::Slot> oldest;
    for (std::size_t spared = 0; pop_above(limit, oldest);) {
      const auto slot = oldest.lock();
      if (!slot) continue;
      ObjectPtr closing;
      {
        const std::lock_guard lock(*slot->mutex);
        if (!std::exchange(slot->used, false) || ++spared > limit) closing.swap(slot->object);
      }
      if (!closing) push(slot);
    }
  }

 private:
  struct alignas(64) Stripe {
    std::mutex mutex;
  };

  OpenSlots() {
    hold_across_fork(mutex_);
    for (Stripe& stripe : stripes_) hold_across_fork(stripe.mutex);
  }

  static std::size_t open_limit() {
    rlimit limit{};
    if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return 64;
    return std::clamp<std::size_t>(limit.rlim_cur / 4, 1, 16384);
  }

  void push(const std::shared_ptr<Reopenable::Slot>& slot) {
    const std::lock_guard lock(mutex_);
    open_.push_back(slot);
  }

  bool pop_above(std::size_t limit, std::weak_ptr<Reopenable::Slot>& oldest) {
    const std::lock_guard lock(mutex_);
    if (open_.size() <= limit) return false;
    oldest = std::move(open_.front());
    open_.pop_front();
    return true;
  }

  std::array<Stripe, 32> stripes_;
  std::atomic<std::size_t> next_stripe_{0};
  std::mutex mutex_;
  std::deque<std::weak_ptr<Reopenable::Slot>> open_;
};

}  // namespace

Reopenable::Reopenable(std::function<ObjectPtr()> open, bool takes_descriptor)
    : open_(std::move(open)), takes_descriptor_(takes_descriptor), slot_(std::make_shared<Slot>()) {
  slot_->mutex = &OpenSlots::get().next_mutex();
}

ObjectPtr Reopenable::get() const {
  {
    const std::lock_guard lock(*slot_->mutex);
    if (slot_->object) {
      slot_->used = true;
      return slot_->object;
    }
  }
  ObjectPtr object = open_();
  {
    const std::lock_guard lock(*slot_->mutex);
    if (slot_->object) return slot_->object;
    slot_->object = object;
  }
  if (takes_descriptor_) OpenSlots::get().add(slot_);
  return object;
}

void Reopenable::forget(const Generation& generation) const {
  ObjectPtr closing;
  const std::lock_guard lock(*slot_->mutex);
  if (slot_->object && slot_->object->generation() == generation) closing.swap(slot_->object);
}

}  // namespace einkorn
