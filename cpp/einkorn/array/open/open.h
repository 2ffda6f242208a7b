// Opens or creates the array that a spec names.
#pragma once

#include "einkorn/array/chunks/chunked_driver.h"
#include "einkorn/array/core/array.h"
#include "einkorn/array/open/spec.h"

namespace einkorn::arrays {

struct OpenOptions {
  // Whichever is not set follows the other; both are true by default.
  std::optional<bool> read = std::nullopt;
  std::optional<bool> write = std::nullopt;
  ContextPtr context = nullptr;
  // If given, memory stores and the options for files come from here.
  ContextPtr store_context = nullptr;
  TransactionPtr transaction = nullptr;
};

// Blocks.
Array open(const Json& spec, const OpenOptions& options = {});

}  // namespace einkorn::arrays
