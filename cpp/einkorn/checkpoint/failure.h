// One host's failure, as the others hear of it.
#pragma once

#include <functional>

#include "einkorn/json/json.h"

namespace einkorn::checkpoint {

// Call this in a handler.
Json describe_failure(int host);
void throw_if_failure(const Json& report);

// For what is done after a failure, which stays the error to report.
void try_to(const std::function<void()>& work);

}  // namespace einkorn::checkpoint
