#include "einkorn/pipeline/core/nesting.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn {

void Nesting::add_parent(const Nesting& parent) {
  depth = std::max(depth, parent.depth + 1);
  stages += parent.stages;
  if (depth > most_depth) {
    throw LimitExceededError(
        fmt::format("a pipeline may be {} stages deep; to join many datasets, pass them all to one "
                    "`concatenate` or `mix`",
                    most_depth));
  }
  if (stages > most_stages) {
    throw LimitExceededError(fmt::format(
        "a pipeline may have {} stages, counting one for each place that reads it", most_stages));
  }
}

}  // namespace einkorn
