#include "einkorn/record/unfinished_file.h"

#include <fmt/core.h>

#include "einkorn/base/error.h"

namespace einkorn {

void UnfinishedFile::require_usable(std::string_view writer) const {
  if (upload_ && process_ == fork_generation()) return;
  const char* state = closed_ ? "is closed" : "was discarded";
  throw InvalidArgumentError(
      fmt::format("{}: the writer of {} {}", writer, location_.describe(),
                  upload_ ? "belongs to the process that this one was forked from" : state));
}

}  // namespace einkorn
