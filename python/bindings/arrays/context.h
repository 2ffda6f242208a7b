// A context as Python holds it.
#pragma once

#include <optional>

#include "einkorn/kvstore/context.h"

namespace einkorn::python {

struct ContextHandle {
  arrays::ContextPtr context;
};

inline arrays::ContextPtr context_of(const std::optional<ContextHandle>& handle) {
  return handle ? handle->context : nullptr;
}

}  // namespace einkorn::python
