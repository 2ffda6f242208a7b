// Makes the changes through one handle take effect in the order of their calls. Those that touch
// nothing in common still run at the same time. Any thread may use this.
#pragma once

#include <span>

#include "einkorn/base/future.h"
#include "einkorn/index/domain.h"

namespace einkorn::arrays {

// Of the dimensions that both have. So a box of no dimensions stands for everything.
bool boxes_meet(const Box& a, const Box& b);

// What a change needs to stay as it is until it is done.
struct Claim {
  const void* handle;
  Box box = {};
  bool only_reads = false;
};

// A change's place in the order. Start the change with one of the two calls.
class OrderedChange {
 public:
  enum class Kind : std::uint8_t {
    // A write of a driver's, which keeps the order among those that it has been given.
    queued_write,
    other,
  };
  explicit OrderedChange(std::span<const Claim> claims, Kind kind = Kind::other);

  // Whether nothing that was called earlier is in the way.
  bool may_begin() const { return gate_ == nullptr; }
  static bool could_begin(std::span<const Claim> claims);

  // Runs `work` in the background.
  std::shared_ptr<FutureState> start(std::function<std::any(const FutureState&)> work) &&;
  // Calls `write`, here if the turn has come, and holds the place until its future is done.
  Future<Done> begin(std::function<Future<Done>()> write) &&;

 private:
  class Gate;
  class Place;
  class Lines;

  std::vector<std::shared_ptr<Place>> places_;
  std::shared_ptr<Gate> gate_;
};

}  // namespace einkorn::arrays
