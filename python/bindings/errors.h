// Exceptions across the border: Python's travel as InterpreterError, and einkorn's become
// einkorn.errors.
#pragma once

#include <exception>

#include "bindings/interpreter.h"

namespace einkorn::python {

// Throws the exception that Python has pending as a InterpreterError, which any thread may drop.
[[noreturn]] void throw_pending_error();

// Returns work(), holding the GIL, for the library: nanobind's errors come out as InterpreterError.
template <typename Work>
auto in_python(Work work) {
  lock_interpreter();
  try {
    return work();
  } catch (nb::python_error& error) {
    error.restore();
    throw_pending_error();
  }
}

// The Python exception that stands for `error`. Needs the GIL.
nb::object to_exception(const std::exception_ptr& error);
std::exception_ptr from_exception(nb::handle exception);

}  // namespace einkorn::python
