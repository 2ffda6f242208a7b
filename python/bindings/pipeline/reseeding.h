// A Reseeding is a plain tuple in Python, which only hands it on.
#pragma once

#include "bindings/interpreter.h"
#include "einkorn/pipeline/order/reseeding.h"

namespace einkorn::python {

inline nb::tuple reseeding_to_python(const Reseeding& reseeding) {
  return nb::make_tuple(reseeding.order, reseeding.draws, reseeding.moves_parts);
}

inline Reseeding reseeding_from_python(nb::handle fields) {
  return {nb::cast<std::uint64_t>(fields[0]), nb::cast<std::uint64_t>(fields[1]),
          nb::cast<bool>(fields[2])};
}

}  // namespace einkorn::python
