#include "einkorn/store/network/request_queue.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "einkorn/store/network/loop.h"

namespace einkorn::network {
namespace {

constexpr std::uint64_t most_bytes_in_flight = 256 << 20;

struct Bookings {
  double first = steady_seconds();
  double next[2] = {0, 0};
};

struct RequestQueues {
  std::map<std::tuple<const RequestLimit*, std::string, int>, std::weak_ptr<RequestQueue>> by_bound;
  std::map<std::weak_ptr<const RateLimit>, Bookings, std::owner_less<>> bookings;
};
PerProcess<RequestQueues> all_queues;

}  // namespace

std::shared_ptr<RequestQueue> RequestQueue::of(const Service& service) {
  auto& queues = all_queues.get().by_bound;
  const RequestLimit* limit = service.options().limit.get();
  const int most = service.policy().most_requests;
  std::weak_ptr<RequestQueue>& known =
      queues[{limit, limit != nullptr ? "" : service.origin(), most}];
  if (auto queue = known.lock()) return queue;
  auto queue = std::make_shared<RequestQueue>(most);
  known = queue;
  std::erase_if(queues, [](const auto& entry) { return entry.second.expired(); });
  return queue;
}

void RequestQueue::enter(std::uint64_t bytes, std::function<bool()> admitted) {
  waiting_.emplace_back(bytes, std::move(admitted));
  admit();
}

void RequestQueue::leave(std::uint64_t bytes) {
  --requests_;
  bytes_ -= bytes;
  admit();
}

void RequestQueue::admit() {
  if (std::exchange(admitting_, true)) return;
  while (!waiting_.empty() && requests_ < most_requests_ &&
         (requests_ == 0 || bytes_ + waiting_.front().first <= most_bytes_in_flight)) {
    const auto [bytes, admitted] = std::move(waiting_.front());
    waiting_.pop_front();
    ++requests_;
    bytes_ += bytes;
    if (!admitted()) leave(bytes);
  }
  admitting_ = false;
}

double book_request(const std::shared_ptr<const RateLimit>& rate, bool writes) {
  double per_second = !rate ? 0 : writes ? rate->writes : rate->reads;
  if (per_second <= 0) return 0;
  auto& all = all_queues.get().bookings;
  std::erase_if(all, [](const auto& entry) { return entry.first.expired(); });
  Bookings& bookings = all[rate];
  const double now = steady_seconds();
  const double start = std::max(now, bookings.next[writes]);
  if (rate->doubling_seconds > 0) {
    per_second *= std::exp2((start - bookings.first) / rate->doubling_seconds);
  }
  bookings.next[writes] = start + 1 / per_second;
  return start - now;
}

}  // namespace einkorn::network
