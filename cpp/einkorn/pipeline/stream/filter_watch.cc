#include "einkorn/pipeline/stream/filter_watch.h"

#include <fmt/core.h>

#include <utility>

#include "einkorn/base/error.h"
#include "einkorn/base/host.h"

namespace einkorn {

FilterWatch::FilterWatch(const StepChain& chain, const FilterLimits& limits)
    : chain_(chain), limits_(limits), counts_(chain.steps().size() + 1) {}

void FilterWatch::check_window() {
  const auto counts = std::exchange(counts_, std::vector<std::int64_t>(counts_.size()));
  std::int64_t reached = std::exchange(seen_, 0);
  for (std::size_t number = 1; number < counts.size() && reached >= window / 10; ++number) {
    const double share = static_cast<double>(counts[number]) / static_cast<double>(reached);
    const bool fails = limits_.fail_above && share > *limits_.fail_above;
    if (fails || (limits_.warn_above && share > *limits_.warn_above)) {
      const Step& step = chain_.steps()[number - 1];
      const std::string message = fmt::format(
          "{} skipped {:.2f} % of the last seen {} elements. Check the filtering logic, or set the "
          "thresholds in DatasetOptions",
          step.op                               ? step.op->name()
          : step.kind == Step::Kind::drop_nones ? "to_iter_dataset"
                                                : "ignore_errors",
          100 * share, reached);
      if (fails) throw InvalidArgumentError(message);
      limits_.warn_above.reset();
      if (current_host() != nullptr) current_host()->warn(message);
    }
    reached -= counts[number];
  }
}

}  // namespace einkorn
