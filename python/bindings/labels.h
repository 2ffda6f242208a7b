// Keeps a mask's key known as one of labels while a Python function has the element, so that the
// function may make a new array of it. Everything here needs the GIL.
#pragma once

#include <vector>

#include "bindings/interpreter.h"

namespace einkorn::python {

class LabelKeys {
 public:
  // Call it before the function, which may change its argument.
  explicit LabelKeys(nb::handle element);

  // The function's result, with any arrays that it has under those keys marked as labels.
  nb::object mark(nb::object result) const;

 private:
  bool is_whole_element_;
  std::vector<nb::object> keys_;
};

}  // namespace einkorn::python
