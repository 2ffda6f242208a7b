#include "einkorn/store/network/loop.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <csignal>
#include <map>
#include <unordered_map>
#include <vector>

#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"
#include "einkorn/base/threads.h"
#include "einkorn/store/network/locks.h"

namespace einkorn::network {
namespace {

constexpr double stall_check_seconds = 0.05;
// One connection is slower than a link, so HTTP/2 may put only so many requests on each.
constexpr long streams_per_connection = 8;

class Loop {
 public:
  void post(std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    if (wake_[0] < 0) start();
    posted_.push_back(std::move(work));
    if (posted_.size() == 1) std::ignore = ::write(wake_[1], "", 1);
  }

  void run_after(double seconds, std::function<void()> work) {
    timers_.emplace(steady_seconds() + seconds, std::move(work));
  }

  std::uint64_t add(std::unique_ptr<Transfer> transfer) {
    waiting_.emplace(++last_id_, std::move(transfer));
    return last_id_;
  }

  void cancel(std::uint64_t id) {
    waiting_.erase(id);
    std::function<void()> unwanted;
    const auto lock = lock_libraries();
    if (running_.contains(id)) unwanted = end(id, CURLE_ABORTED_BY_CALLBACK);
  }

 private:
  using Calls = std::vector<std::function<void()>>;

  void start() {
    int ends[2];
    if (::pipe(ends) != 0) throw IoError("cannot start a request: no descriptor is left");
    for (const int end : ends) {
      ::fcntl(end, F_SETFD, FD_CLOEXEC);
      ::fcntl(end, F_SETFL, O_NONBLOCK);
    }
    if (!try_post(Pool::elastic, [this, wake = ends[0]] { run(wake); })) {
      for (const int end : ends) ::close(end);
      std::rethrow_exception(no_thread_error());
    }
    std::ranges::copy(ends, wake_);
  }

  void set_up() {
#ifdef __linux__
    pthread_setname_np(pthread_self(), "einkorn-network");
#endif
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
    // A new connection can take three descriptors while its host's name is looked up.
    if (rlimit limit{}; ::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
      most_running_ = std::clamp<rlim_t>(limit.rlim_cur / 4, 4, 4096);
    }
    const curl_socket_callback watch = [](CURL*, curl_socket_t socket, int what, void* self,
                                          void*) {
      auto& sockets = static_cast<Loop*>(self)->sockets_;
      sockets[socket] = static_cast<short>((what & CURL_POLL_IN ? POLLIN : 0) |
                                           (what & CURL_POLL_OUT ? POLLOUT : 0));
      if (what == CURL_POLL_REMOVE) sockets.erase(socket);
      return 0;
    };
    const curl_multi_timer_callback set_timer = [](CURLM*, long milliseconds, void* self) {
      static_cast<Loop*>(self)->curl_due_ =
          milliseconds < 0 ? HUGE_VAL : steady_seconds() + static_cast<double>(milliseconds) / 1e3;
      return 0;
    };
    const auto lock = lock_libraries();
    multi_ = curl_multi_init();
    curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, watch);
    curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
    curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
    curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, static_cast<long>(most_running_));
    curl_multi_setopt(multi_, CURLMOPT_MAX_CONCURRENT_STREAMS, streams_per_connection);
    share_ = curl_share_init();
    curl_share_setopt(share_, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION);
  }

  [[noreturn]] void run(int wake) {
    set_up();
    std::vector<pollfd> watched;
    while (true) {
      watched.assign({{wake, POLLIN, 0}});
      for (const auto& [socket, events] : sockets_) watched.push_back({socket, events, 0});
      ::poll(watched.data(), watched.size(), milliseconds_to_sleep());
      for (const auto& call : move_transfers(std::span(watched).subspan(1))) call();
      if (watched[0].revents != 0) {
        for (const auto& work : take_posted(wake)) work();
      }
      while (!timers_.empty() && timers_.begin()->first <= steady_seconds()) {
        timers_.extract(timers_.begin()).mapped()();
      }
    }
  }

  int milliseconds_to_sleep() const {
    if (can_begin()) return 0;
    double due = std::min(curl_due_, timers_.empty() ? HUGE_VAL : timers_.begin()->first);
    if (!running_.empty()) due = std::min(due, next_stall_check_);
    return static_cast<int>(std::ceil(1e3 * std::clamp(due - steady_seconds(), 0.0, 3600.0)));
  }

  Calls take_posted(int wake) {
    char drained[64];
    std::ignore = ::read(wake, drained, sizeof drained);
    const std::lock_guard lock(mutex_);
    return std::exchange(posted_, {});
  }

  bool can_begin() const { return !waiting_.empty() && running_.size() < most_running_; }

  // Returns the callbacks of the transfers that ended.
  Calls move_transfers(std::span<const pollfd> watched) {
    Calls calls;
    const auto lock = lock_libraries();
    int unused = 0;
    for (const pollfd& socket : watched) {
      if (socket.revents == 0) continue;
      const int events = (socket.revents & (POLLIN | POLLHUP | POLLERR) ? CURL_CSELECT_IN : 0) |
                         (socket.revents & POLLOUT ? CURL_CSELECT_OUT : 0);
      curl_multi_socket_action(multi_, socket.fd, events, &unused);
    }
    while (can_begin()) begin_next(calls);
    if (steady_seconds() >= curl_due_) {
      // libcurl counts in whole milliseconds, and says nothing more if it is called too early.
      curl_multi_socket_action(multi_, CURL_SOCKET_TIMEOUT, 0, &unused);
      long milliseconds = -1;
      curl_multi_timeout(multi_, &milliseconds);
      curl_due_ =
          milliseconds < 0 ? HUGE_VAL : steady_seconds() + static_cast<double>(milliseconds) / 1e3;
    }
    while (const CURLMsg* message = curl_multi_info_read(multi_, &unused)) {
      calls.push_back(end(ids_.at(message->easy_handle), message->data.result));
    }
    if (const double now = steady_seconds(); now >= next_stall_check_) {
      next_stall_check_ = now + stall_check_seconds;
      for (auto next = running_.begin(); next != running_.end();) {
        const auto& [id, transfer] = *next++;
        if (transfer->has_stalled(now)) calls.push_back(end(id, CURLE_OPERATION_TIMEDOUT));
      }
    }
    return calls;
  }

  void begin_next(Calls& calls) {
    const auto& [id, transfer] = *running_.insert(waiting_.extract(waiting_.begin())).position;
    CURL* handle = transfer->begin(steady_seconds());
    ids_[handle] = id;
    curl_easy_setopt(handle, CURLOPT_SHARE, share_);
    if (curl_multi_add_handle(multi_, handle) != CURLM_OK) {
      calls.push_back(end(id, CURLE_OUT_OF_MEMORY));
    }
  }

  std::function<void()> end(std::uint64_t id, int code) {
    const auto ended = running_.extract(id);
    curl_multi_remove_handle(multi_, ended.mapped()->handle());
    ids_.erase(ended.mapped()->handle());
    return ended.mapped()->end(code);
  }

  std::mutex mutex_;
  Calls posted_;
  int wake_[2] = {-1, -1};

  CURLM* multi_ = nullptr;
  CURLSH* share_ = nullptr;
  std::size_t most_running_ = 256;
  std::uint64_t last_id_ = 0;
  std::map<std::uint64_t, std::unique_ptr<Transfer>> waiting_;
  std::map<std::uint64_t, std::unique_ptr<Transfer>> running_;
  std::unordered_map<CURL*, std::uint64_t> ids_;
  std::unordered_map<int, short> sockets_;
  std::multimap<double, std::function<void()>> timers_;
  double curl_due_ = HUGE_VAL;
  double next_stall_check_ = 0;
};

PerProcess<Loop> the_loop;

}  // namespace

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void post_to_loop(std::function<void()> work) { the_loop.get().post(std::move(work)); }

void run_after(double seconds, std::function<void()> work) {
  the_loop.get().run_after(seconds, std::move(work));
}

std::uint64_t start_transfer(std::unique_ptr<Transfer> transfer) {
  return the_loop.get().add(std::move(transfer));
}

void cancel_transfer(std::uint64_t transfer) { the_loop.get().cancel(transfer); }

}  // namespace einkorn::network
