// Many requests in flight, whose results a few threads handle in the order of their arrival.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "einkorn/base/future.h"

namespace einkorn {

// Dropping it cancels the requests that are still on their way.
class RequestWindow {
 public:
  RequestWindow();
  RequestWindow(const RequestWindow&) = delete;
  RequestWindow& operator=(const RequestWindow&) = delete;
  ~RequestWindow();

  // Calls begin(i) for 0..count-1 as room comes free, and returns when all that those have asked
  // for has been handled. It stops at the first exception, at Ctrl-C, and once `task` is done.
  void run(std::size_t count, int threads, const FutureState* task,
           const std::function<void(std::size_t)>& begin);

  // For `begin` and for handlers. Calls `start`, which gives a Future and must not wait, once there
  // is room for `bytes`, and later `handle` with that Future, done. These go before any new item.
  template <typename Start, typename Handle>
  void ask(std::uint64_t bytes, Start start, Handle handle) {
    add(bytes, [start = std::move(start), handle = std::move(handle)] {
      const auto future = start();
      return Started{future.state(), [future, handle] { handle(future); }};
    });
  }

 private:
  struct Started {
    std::shared_ptr<FutureState> request;
    std::function<void()> handle;
  };
  class Requests;

  void add(std::uint64_t bytes, std::function<Started()> start);

  std::unique_ptr<Requests> requests_;
};

}  // namespace einkorn
