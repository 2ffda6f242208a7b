// How much of a stream an error stands for. A Python exception carries that as an attribute, so it
// survives a user's stage and the trip from a worker. Everything here needs the GIL.
#pragma once

#include <exception>

#include "einkorn/pipeline/core/item.h"

namespace einkorn::python {

[[noreturn]] void raise_with_extent(const std::exception_ptr& error, ErrorExtent extent);
ErrorExtent extent_of(const std::exception_ptr& error);

}  // namespace einkorn::python
