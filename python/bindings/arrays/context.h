// A context as Python holds it.
#pragma once

#include <optional>

#include "einkorn/store/open/context.h"

namespace einkorn::python {

struct ContextHandle {
  ContextPtr context;
};

inline ContextPtr context_of(const std::optional<ContextHandle>& handle) {
  return handle ? handle->context : nullptr;
}

}  // namespace einkorn::python
