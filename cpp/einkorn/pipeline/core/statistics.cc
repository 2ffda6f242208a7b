#include "einkorn/pipeline/core/statistics.h"

namespace einkorn {

void StageCounts::add(const StageCounts& other) {
  seconds += other.seconds;
  elements += other.elements;
  errors += other.errors;
  ignored_errors += other.ignored_errors;
  measured_elements += other.measured_elements;
  measured_bytes += other.measured_bytes;
}

StageCounts& LocalStatistics::row(std::string_view name, Needs needs) {
  for (StageRow& row : rows_) {
    if (row.name == name) return row.counts;
  }
  rows_.push_back({std::string(name), needs, {}});
  return rows_.back().counts;
}

void LocalStatistics::add(const LocalStatistics& other) {
  for (const StageRow& added : other.rows_) row(added.name, added.needs).add(added.counts);
  interpreter_seconds += other.interpreter_seconds;
  interpreter_cpu_seconds += other.interpreter_cpu_seconds;
}

void LocalStatistics::reset() {
  for (StageRow& row : rows_) row.counts = {};
  interpreter_seconds = interpreter_cpu_seconds = 0;
}

void Statistics::absorb(LocalStatistics& counted) {
  try {
    const std::lock_guard lock(mutex_);
    total_.add(counted);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): only counts are lost.
  }
  counted.reset();
}

LocalStatistics Statistics::take() {
  const std::lock_guard lock(mutex_);
  LocalStatistics taken = total_;
  total_.reset();
  return taken;
}

LocalStatistics Statistics::snapshot() const {
  const std::lock_guard lock(mutex_);
  return total_;
}

}  // namespace einkorn
