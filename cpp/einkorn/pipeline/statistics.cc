#include "einkorn/pipeline/statistics.h"

namespace einkorn {

void StageCounts::add(const StageCounts& other) {
  seconds += other.seconds;
  elements += other.elements;
  errors += other.errors;
  ignored_errors += other.ignored_errors;
  measured_elements += other.measured_elements;
  measured_bytes += other.measured_bytes;
}

StageCounts& Tally::row(std::string_view name, Needs needs) {
  for (StageRow& row : rows_) {
    if (row.name == name) return row.counts;
  }
  rows_.push_back({std::string(name), needs, {}});
  return rows_.back().counts;
}

void Tally::add(const Tally& other) {
  for (const StageRow& added : other.rows_) row(added.name, added.needs).add(added.counts);
  host_seconds += other.host_seconds;
  host_cpu_seconds += other.host_cpu_seconds;
}

void Tally::reset() {
  for (StageRow& row : rows_) row.counts = {};
  host_seconds = host_cpu_seconds = 0;
}

void Statistics::absorb(Tally& tally) {
  try {
    const std::lock_guard lock(mutex_);
    total_.add(tally);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): only counts are lost.
  }
  tally.reset();
}

Tally Statistics::take() {
  const std::lock_guard lock(mutex_);
  Tally taken = total_;
  total_.reset();
  return taken;
}

Tally Statistics::snapshot() const {
  const std::lock_guard lock(mutex_);
  return total_;
}

}  // namespace einkorn
