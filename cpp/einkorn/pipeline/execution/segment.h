// A stateless stretch of a pipeline. Its tasks can run in any order, anywhere, with the same
// results.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "einkorn/pipeline/execution/reading_history.h"
#include "einkorn/pipeline/execution/transform_stage.h"

namespace einkorn {

// Consecutive inputs of a segment. The consumer owns it, but for the time between submitting it and
// seeing `done`.
struct Task {
  std::int64_t first = 0;  // The position of the first input.
  std::int64_t count = 0;
  bool stacks = false;  // It is guessed to begin a batch, so its batches are stacked in advance.
  // It is awaited at once and should be over in a moment, so the consumer may run it itself.
  bool is_brief = false;
  Reseeding reseeding{};

  // One for each input. They start as the inputs, or as nothing if the segment has a head.
  std::vector<Item> items;
  // Those of an earlier task, which are left to this one's thread to free.
  std::vector<Item> spent;
  double seconds = 0;  // Summed over threads.
  std::size_t bytes = 0;
  std::exception_ptr failure{};  // Set if there was no memory even for the items.

  std::atomic<bool> done{false};
  std::atomic<bool> abandoned{false};
};
using TaskPtr = std::shared_ptr<Task>;

struct Segment {
  Needs needs() const;
  double records_per_input() const {
    return has_head() ? work.base->traits().records_per_element : 1;
  }
  bool wants_long_runs() const {
    return work.chain.wants_long_runs() || (has_head() && work.base->traits().wants_long_runs);
  }
  bool has_head() const { return work.base != nullptr; }
  std::vector<const Source*> sources() const;
  // What Source::enter gives for each source.
  std::vector<std::shared_ptr<const void>> enter_sources() const;

  // Throws only for an interrupt of the calling thread, if the task is abandoned, or if there is no
  // memory for its items.
  void run(Task& task, RunContext& context) const;
  // On the consumer's thread. It needs a head, so that the task can begin again after an interrupt.
  void run_here(Task& task, LocalStatistics& counted) const;

  // With a base, the head, the inputs are its elements. Without, they come from a stream.
  StagedSteps work;
  std::int64_t batch_size = 0;  // If positive, a batch of this size follows.
  Element head_for_workers;     // As a Step's, for the head together with its own steps.
  std::shared_ptr<ReadingHistory> history = std::make_shared<ReadingHistory>();
};
using SegmentPtr = std::shared_ptr<const Segment>;

}  // namespace einkorn
