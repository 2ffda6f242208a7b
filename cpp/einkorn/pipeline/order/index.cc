#include "einkorn/pipeline/order/index.h"

#include <fmt/core.h>

#include "einkorn/base/error.h"

namespace einkorn {

void refuse_index_overflow() {
  throw LimitExceededError("an index passed 2^127: too many endless repeats are nested");
}

std::string index_text(Index index) { return fmt::format("{}", index); }

}  // namespace einkorn
