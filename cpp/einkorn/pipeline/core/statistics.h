// Where a pipeline's time goes, stage by stage.
#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "einkorn/pipeline/core/needs.h"

namespace einkorn {

inline double now_in_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

struct StageCounts {
  void add(const StageCounts& other);

  double seconds = 0;  // Summed over threads.
  std::int64_t elements = 0;
  std::int64_t errors = 0;
  std::int64_t ignored_errors = 0;
  // Only some elements are measured, since that is slow for Python objects.
  std::int64_t measured_elements = 0;
  std::int64_t measured_bytes = 0;
};

struct StageRow {
  std::string name;
  Needs needs = Needs::compute;
  StageCounts counts;
};

// What one thread counts before it adds that to the Statistics. Stages of one name share a row.
class LocalStatistics {
 public:
  StageCounts& row(std::string_view name, Needs needs);
  void add(const LocalStatistics& other);
  // Keeps the rows, so that counting again allocates nothing.
  void reset();
  const std::vector<StageRow>& rows() const { return rows_; }

  // How long threads that called into the interpreter did so, and how much of that they ran on a
  // core.
  double interpreter_seconds = 0;
  double interpreter_cpu_seconds = 0;

 private:
  std::vector<StageRow> rows_;
};

// Any thread may use it.
class Statistics {
 public:
  // Resets `counted`. It does not throw.
  void absorb(LocalStatistics& counted);
  LocalStatistics snapshot() const;
  // What has been counted since the last call.
  LocalStatistics take();

 private:
  mutable std::mutex mutex_;
  LocalStatistics total_;
};

}  // namespace einkorn
