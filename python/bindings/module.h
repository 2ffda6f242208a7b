// How a file adds its classes and functions to the module:
//
//   const Bindings ops_bindings(Layer::ops, [](nb::module_& module) { ... });
#pragma once

#include <cstdint>

#include "bindings/interpreter.h"

namespace einkorn::python {

// Lower layers are bound first, so that their types are known to the higher ones.
enum class Layer : std::uint8_t { base, store, record, index, array, transform, pipeline, sources };

struct Bindings {
  Bindings(Layer layer, void (*bind)(nb::module_& module));
};

}  // namespace einkorn::python
