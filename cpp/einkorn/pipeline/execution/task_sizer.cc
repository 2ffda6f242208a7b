#include "einkorn/pipeline/execution/task_sizer.h"

#include <algorithm>
#include <cmath>

namespace einkorn {

TaskSizer::TaskSizer(const Segment& segment, const ReadOptions& options)
    : segment_(segment), options_(options), unit_(std::max<std::int64_t>(segment.batch_size, 1)) {}

void TaskSizer::learn(const Task& task) {
  constexpr double kept = 0.75;
  inputs_ = inputs_ * kept + static_cast<double>(task.count);
  seconds_ = seconds_ * kept + task.seconds;
  bytes_ = bytes_ * kept + static_cast<double>(task.bytes);
  seen_ += static_cast<double>(task.count);
}

std::int64_t TaskSizer::task_size(const TaskSizing& sizing) const {
  if (sizing.task_seconds == 0) return unit_;
  constexpr double most_records = 1024;
  constexpr double long_run = 64;
  const double tasks = 2.0 * std::max(sizing.width, 1);
  double size = std::min(sizing.task_seconds * inputs_ / std::max(seconds_, 1e-9), 4 * seen_);
  if (segment_.wants_long_runs()) size = std::max(size, long_run / segment_.records_per_input());
  // A library's call costs as much as some kilobytes of work, however small the elements are.
  constexpr double long_run_bytes = 256 << 10;
  if (segment_.work.chain.wants_long_runs() && bytes_ >= 1)
    size = std::max(size, long_run_bytes * inputs_ / bytes_);
  if (sizing.tasks_ahead == 0 && sizing.width > 0) {
    const auto buffer = static_cast<double>(options_.buffer_size);
    size = std::min(size, buffer / (segment_.wants_long_runs() ? 2 : tasks));
  }
  size = std::min(
      {size, most_records / segment_.records_per_input(), inputs_within_bytes() / (2 * tasks)});
  return std::max<std::int64_t>(static_cast<std::int64_t>(size) / unit_, 1) * unit_;
}

std::int64_t TaskSizer::capacity(const TaskSizing& sizing, std::int64_t task_size) const {
  if (sizing.width == 0) return 0;
  const std::int64_t for_all_threads = sizing.tasks_ahead * task_size;
  const std::int64_t buffer = std::min<std::int64_t>(options_.buffer_size, 1 << 24);
  std::int64_t most = unit_ + (buffer + unit_ - 1) / unit_ * unit_;
  // Inputs from a stream may be whole batches, and are read on the consumer's time.
  if (!segment_.has_head()) most = std::min(most, (2 * sizing.width + 1) * task_size);
  const double fitting =
      std::max(inputs_within_bytes(), static_cast<double>(sizing.least_tasks * task_size));
  return static_cast<std::int64_t>(
      std::min(static_cast<double>(std::max(most, for_all_threads)), fitting));
}

std::size_t TaskSizer::first_tasks(const TaskSizing& sizing) const {
  const double records =
      sizing.shares_tasks ? static_cast<double>(unit_) * segment_.records_per_input() : 1;
  return static_cast<std::size_t>(std::ceil(sizing.width / records));
}

double TaskSizer::inputs_within_bytes() const {
  return bytes_ < 1
             ? 1e18
             : static_cast<double>(options_.buffer_bytes.value_or(SIZE_MAX)) * inputs_ / bytes_;
}

}  // namespace einkorn
