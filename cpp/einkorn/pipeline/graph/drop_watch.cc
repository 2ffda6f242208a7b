#include "einkorn/pipeline/graph/drop_watch.h"

#include <fmt/core.h>

#include <utility>

#include "einkorn/base/error.h"
#include "einkorn/base/interpreter.h"

namespace einkorn {

DropWatch::DropWatch(const StepChain& chain, const StreamContext& context)
    : chain_(chain),
      context_(context),
      limits_(context.filter_limits),
      counts_(chain.steps().size() + 1) {}

void DropWatch::count_ignored(Item& output) {
  ++ignored_in_a_row_;
  output.was_sound = false;
  last_ignored_.error = std::exchange(output.ignored, nullptr);
  last_ignored_.origin = output.origin;
}

void DropWatch::refuse_ignored(std::string_view which) {
  const std::string reason = fmt::format("ignore_errors gave up, since all {} elements {} failed",
                                         std::exchange(ignored_in_a_row_, 0), which);
  last_ignored_.locate_error();
  std::rethrow_exception(annotated(last_ignored_.error, "; " + reason, reason, "; "));
}

void DropWatch::check_window() {
  // A filter can drop everything for ever, with no wait in which Ctrl-C would be noticed.
  if (counts_[0] == 0) {
    context_.closed->throw_if_set();
    check_interrupt();
  }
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
      if (current_interpreter() != nullptr) current_interpreter()->warn(message);
    }
    reached -= counts[number];
  }
}

}  // namespace einkorn
