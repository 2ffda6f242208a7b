// Notices steps that drop nearly everything, which is usually a mistake: a filter that looks like a
// hang, or `ignore_errors` after a function that always fails.
//
// The counts are in no saved state, so its errors are thrown and take no element's place.
#pragma once

#include <vector>

#include "einkorn/pipeline/graph/stream.h"

namespace einkorn {

class DropWatch {
 public:
  // Both must outlive it.
  DropWatch(const StepChain& chain, const StreamContext& context);

  // Counts what the steps made of an input.
  void count(Item& output) {
    ++counts_[static_cast<std::size_t>(output.dropped_by)];
    ++seen_;
    if (output.ignored) return count_ignored(output);
    if (std::exchange(output.was_sound, false)) count_sound();
  }
  void count_sound() {
    ignored_in_a_row_ = 0;
    may_all_have_failed_ = false;
  }
  // Warns, once, or throws, if the last thousand inputs passed a limit.
  void check() {
    if (ignored_in_a_row_ >= window) refuse_ignored("in a row");
    if (seen_ >= window) check_window();
  }
  // Throws, once, if no input was sound from the start to the end.
  void check_at_end() {
    if (may_all_have_failed_ && ignored_in_a_row_ > 0) refuse_ignored("of a whole epoch");
  }
  // For a restore, after which the inputs may be only the last of an epoch.
  void forget(bool is_at_start) {
    ignored_in_a_row_ = 0;
    may_all_have_failed_ = is_at_start;
  }

 private:
  static constexpr std::int64_t window = 1000;
  void count_ignored(Item& output);
  [[noreturn]] void refuse_ignored(std::string_view which);
  void check_window();

  const StepChain& chain_;
  const StreamContext& context_;
  FilterLimits limits_;
  std::vector<std::int64_t> counts_;  // By the Item's `dropped_by`.
  std::int64_t seen_ = 0;
  std::int64_t ignored_in_a_row_ = 0;
  bool may_all_have_failed_ = true;
  Item last_ignored_;
};

}  // namespace einkorn
