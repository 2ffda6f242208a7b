#include "einkorn/store/request_window.h"

#include <chrono>
#include <deque>
#include <unordered_map>

#include "einkorn/base/interpreter.h"
#include "einkorn/store/waiting.h"

namespace einkorn {
namespace {

// Of the requests that are in flight, or have arrived and are not yet handled.
constexpr std::size_t most_window_requests = 1024;
constexpr std::uint64_t most_window_bytes = 256 << 20;

// What a request's callback touches, which may come after the window has gone.
struct Arrivals {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::uint64_t> ids;
};

}  // namespace

class RequestWindow::Requests {
 public:
  Requests() = default;
  Requests(const Requests&) = delete;
  Requests& operator=(const Requests&) = delete;
  ~Requests() {
    for (const auto& [id, entry] : started_) entry.second.request->cancel();
  }

  void add(std::uint64_t bytes, std::function<Started()> start) {
    const std::lock_guard lock(arrivals_->mutex);
    asked_.emplace_back(bytes, std::move(start));
    arrivals_->changed.notify_one();
  }

  void work(std::size_t count, const FutureState* task,
            const std::function<void(std::size_t)>& begin) {
    Lock lock(arrivals_->mutex);
    try {
      while (!failed_ && (next_ < count || requests_ > 0 || beginning_ > 0 || !asked_.empty())) {
        if (task != nullptr && task->done()) throw CancelledError("the operation was cancelled");
        if (!asked_.empty() && has_room(asked_.front().first)) {
          start_next(lock);
        } else if (asked_.empty() && next_ < count && has_room(0)) {
          begin_next(lock, begin);
        } else if (!arrivals_->ids.empty()) {
          handle_next(lock);
        } else {
          wait(lock);
        }
      }
    } catch (...) {
      if (!lock.owns_lock()) lock.lock();
      failed_ = true;
      arrivals_->changed.notify_all();
      throw;
    }
    arrivals_->changed.notify_all();
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  bool has_room(std::uint64_t bytes) const {
    return requests_ == 0 ||
           (requests_ < most_window_requests && bytes_ + bytes <= most_window_bytes);
  }

  void begin_next(Lock& lock, const std::function<void(std::size_t)>& begin) {
    const std::size_t item = next_++;
    ++beginning_;
    lock.unlock();
    begin(item);
    lock.lock();
    --beginning_;
  }

  void start_next(Lock& lock) {
    const auto [bytes, start] = std::move(asked_.front());
    asked_.pop_front();
    ++requests_;
    bytes_ += bytes;
    const std::uint64_t id = next_id_++;
    lock.unlock();
    Started started = start();
    const std::shared_ptr<FutureState> request = started.request;
    lock.lock();
    started_.try_emplace(id, bytes, std::move(started));
    lock.unlock();
    request->when_done([arrivals = arrivals_, id] {
      const std::lock_guard arriving(arrivals->mutex);
      arrivals->ids.push_back(id);
      arrivals->changed.notify_one();
    });
    lock.lock();
  }

  void handle_next(Lock& lock) {
    auto arrived = started_.extract(arrivals_->ids.front());
    arrivals_->ids.pop_front();
    lock.unlock();
    const std::uint64_t bytes = arrived.mapped().first;
    arrived.mapped().second.handle();
    arrived = {};
    lock.lock();
    --requests_;
    bytes_ -= bytes;
  }

  void wait(Lock& lock) {
    const IdleWait idle;
    const bool is_quiet =
        arrivals_->changed.wait_for(lock, std::chrono::milliseconds(50)) == std::cv_status::timeout;
    lock.unlock();
    throw_if_cancelled();
    if (is_quiet || ++waits_ % 64 == 0) check_interrupt();
    lock.lock();
  }

  const std::shared_ptr<Arrivals> arrivals_ = std::make_shared<Arrivals>();
  std::deque<std::pair<std::uint64_t, std::function<Started()>>> asked_;
  std::unordered_map<std::uint64_t, std::pair<std::uint64_t, Started>> started_;
  std::size_t next_ = 0;
  std::uint64_t next_id_ = 0;
  int beginning_ = 0;
  std::size_t requests_ = 0;
  std::uint64_t bytes_ = 0;
  bool failed_ = false;
  std::atomic<unsigned> waits_{0};
};

RequestWindow::RequestWindow() : requests_(std::make_unique<Requests>()) {}
RequestWindow::~RequestWindow() = default;

void RequestWindow::add(std::uint64_t bytes, std::function<Started()> start) {
  requests_->add(bytes, std::move(start));
}

void RequestWindow::run(std::size_t count, int threads, const FutureState* task,
                        const std::function<void(std::size_t)>& begin) {
  unlock_interpreter();
  blocking_for(threads, threads, [&](std::size_t) { requests_->work(count, task, begin); });
}

}  // namespace einkorn
