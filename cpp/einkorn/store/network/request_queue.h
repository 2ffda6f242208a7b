// The bounds on requests in flight, on their bytes and on their rate. Only the loop's thread may
// use these.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

#include "einkorn/store/network/service.h"

namespace einkorn::network {

// The requests that share a bound: those with one RequestLimit, or else those to one origin.
class RequestQueue {
 public:
  static std::shared_ptr<RequestQueue> of(const Service& service);
  explicit RequestQueue(int most_requests) : most_requests_(most_requests) {}

  // Calls `admitted` when there is room. If it returns true, call leave() later.
  void enter(std::uint64_t bytes, std::function<bool()> admitted);
  void leave(std::uint64_t bytes);

  // When a request last ended in some other way than by running out of tries.
  double answered_at = 0;

 private:
  void admit();

  int most_requests_;
  int requests_ = 0;
  std::uint64_t bytes_ = 0;
  bool admitting_ = false;
  std::deque<std::pair<std::uint64_t, std::function<bool()>>> waiting_;
};

// Books the next request under `rate`, and returns the seconds until then.
double book_request(const std::shared_ptr<const RateLimit>& rate, bool writes);

}  // namespace einkorn::network
