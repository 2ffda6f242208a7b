// The default settings on a large machine, with an op that sleeps in place of working.
#include "many_cores.h"

#include <condition_variable>
#include <mutex>

#include "einkorn/pipeline/graph/iterator.h"
#include "einkorn/pipeline/graph/planner.h"
#include "einkorn/pipeline/map/batch_stage.h"
#include "einkorn/pipeline/map/source_stage.h"
#include "einkorn/pipeline/stream/batch_stream.h"

namespace einkorn {
namespace {

// Its calls end in rounds: when 90 are in flight, or else after a long wait.
class Sleep final : public Op {
 public:
  Sleep(Needs needs, std::int64_t bytes) : needs_(needs), bytes_(bytes) {}

  std::string name() const override { return "Sleep"; }
  Needs needs() const override { return needs_; }
  std::vector<std::string> replaced_keys() const override { return {""}; }

  void apply(Element& element, OpContext& context) const override {
    element = context.allocate(DType::uint8, {bytes_});
    std::unique_lock lock(mutex_);
    ended_.wait_for(lock, std::chrono::milliseconds(1), [&] { return is_over(); });
    if (!has_begun_ || is_over()) return;
    const int round = full_rounds_ + short_rounds_;
    const auto has_ended = [&] { return full_rounds_ + short_rounds_ > round; };
    const bool is_full = ++in_flight_ == 90;
    if (!is_full && ended_.wait_for(lock, std::chrono::seconds(2), has_ended)) return;
    ++(is_full ? full_rounds_ : short_rounds_);
    in_flight_ = 0;
    ended_.notify_all();
  }

  // Takes elements until enough rounds have been full, or too many have not.
  bool keeps_busy(const StreamStagePtr& stage) const {
    Iterator iterator(stage, {}, true);
    while (iterator.next()) {
      const std::lock_guard lock(mutex_);
      has_begun_ = true;
      if (is_over()) break;
    }
    const std::lock_guard lock(mutex_);
    return full_rounds_ == wanted_rounds;
  }

 private:
  static constexpr int wanted_rounds = 40;
  // One may fall short behind a thread that was held up.
  bool is_over() const { return full_rounds_ == wanted_rounds || short_rounds_ == 4; }

  Needs needs_;
  std::int64_t bytes_;
  mutable std::mutex mutex_;
  mutable std::condition_variable ended_;
  mutable bool has_begun_ = false;  // The first batch is made alone, so that it comes soon.
  mutable int in_flight_ = 0;
  mutable int full_rounds_ = 0;
  mutable int short_rounds_ = 0;
};

void check_keeps_busy(std::int64_t batch_size, std::int64_t element_bytes) {
  for (const Needs needs : {Needs::compute, Needs::blocking}) {
    for (const bool batches_first : {false, true}) {
      CAPTURE(needs);
      CAPTURE(batches_first);
      CAPTURE(batch_size);
      const auto op = std::make_shared<Sleep>(needs, element_bytes);
      const MapStagePtr elements =
          transform_stage(source_stage(make_range_source(0, 1 << 20, 1)), {.op = op});
      CHECK(op->keeps_busy(
          batches_first
              ? iterate_stage(batch_stage(elements, batch_size, false, {}), {}, false, {})
              : batch_stage(iterate_stage(elements, {}, false, {}), batch_size, false, {})));
    }
  }
}

TEST_CASE("small elements keep 90 of 96 threads busy") {
  if (!runs_on_cores(96)) return;
  for (const std::int64_t batch_size : {1, 32, 1024}) check_keeps_busy(batch_size, 8);
}

TEST_CASE("batches of 150 MB keep 90 of 96 threads busy") {
  if (!runs_on_cores(96)) return;
  for (const std::int64_t batch_size : {32, 256})
    check_keeps_busy(batch_size, 150'000'000 / batch_size);
}

}  // namespace
}  // namespace einkorn
