// The "json" driver: an array of rank 0, whose element is a value in a stored JSON document.
#pragma once

#include "einkorn/array/core/driver.h"

namespace einkorn::arrays {

// The store's path is the document's key. Nothing is read yet.
DriverPtr open_json_value(KvStore document, const std::string& pointer);

}  // namespace einkorn::arrays
