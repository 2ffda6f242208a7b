// Notices a filter that drops nearly everything, which is usually a mistake and looks like a hang.
#pragma once

#include <vector>

#include "einkorn/pipeline/stream/stream.h"

namespace einkorn {

class FilterWatch {
 public:
  FilterWatch(const StepChain& chain, const FilterLimits& limits);

  // Counts an input of the segment, by the Item's `dropped_by`.
  void count(std::int32_t dropped_by) {
    ++counts_[static_cast<std::size_t>(dropped_by)];
    ++seen_;
  }
  // Warns, once, or throws, if the last thousand inputs passed a limit. The count is in no saved
  // state, so its error must not take an element's place.
  void check() {
    if (seen_ >= window) check_window();
  }

 private:
  static constexpr std::int64_t window = 1000;
  void check_window();

  const StepChain& chain_;
  FilterLimits limits_;
  std::vector<std::int64_t> counts_;
  std::int64_t seen_ = 0;
};

}  // namespace einkorn
