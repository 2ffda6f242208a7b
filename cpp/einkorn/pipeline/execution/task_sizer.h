// Decides how long a segment's tasks are and how far ahead they go, from what earlier ones cost.
#pragma once

#include "einkorn/pipeline/execution/executor.h"

namespace einkorn {

class TaskSizer {
 public:
  // The segment must outlive it.
  TaskSizer(const Segment& segment, const ReadOptions& options);

  void learn(const Task& task);
  bool has_learnt() const { return seen_ > 0; }

  // The size of a batch, or 1. Tasks hold a whole number of these.
  std::int64_t unit() const { return unit_; }
  std::int64_t task_size(const TaskSizing& sizing) const;
  // The most inputs to have submitted and not yet handed out.
  std::int64_t capacity(const TaskSizing& sizing, std::int64_t task_size) const;
  // How many tasks to submit while nothing is known.
  std::size_t first_tasks(const TaskSizing& sizing) const;

 private:
  double inputs_within_bytes() const;

  const Segment& segment_;
  ReadOptions options_;
  std::int64_t unit_;
  // Sums in which older tasks count for less.
  double inputs_ = 0;
  double seconds_ = 0;
  double bytes_ = 0;
  double seen_ = 0;
};

}  // namespace einkorn
