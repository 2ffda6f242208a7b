// Values in memory that are in no store. Each has a generation of its own.
#pragma once

#include "einkorn/store/store.h"

namespace einkorn {

// These may share the memory that they are given.
ObjectPtr make_memory_object(Buffer bytes);
ObjectPtr make_memory_object(std::span<const Buffer> parts);
// This copies it.
ObjectPtr make_joined_object(std::span<const Buffer> parts);

}  // namespace einkorn
