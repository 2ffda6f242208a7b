#pragma once

#include <cstdint>

namespace einkorn {

// What some work needs, which decides the threads that it runs on.
enum class Needs : std::uint8_t {
  compute,      // Only a core.
  blocking,     // It may wait for a disk or a network.
  interpreter,  // It calls into Python, and may do anything.
};

}  // namespace einkorn
