// An exception of the interpreter on its way through the library, and whose fault an error is.
#pragma once

#include <cstdint>
#include <exception>
#include <string>

#include "einkorn/base/element.h"
#include "einkorn/base/error.h"

namespace einkorn {

// Only the first two may be skipped, since the others would take sound data with them.
enum class Blame : std::uint8_t {
  element,    // Its value is wrong.
  damage,     // Its stored or encoded bytes are.
  outage,     // A server, a network or a disk has failed, and may come back.
  job,        // The program or its setup is wrong: a lost file, a missing module, no memory.
  interrupt,  // The program is told to stop, as by KeyboardInterrupt.
};

// Any thread may copy or drop one.
struct InterpreterError : std::exception {
  InterpreterError(OpaquePtr raised, Blame whose) : object(std::move(raised)), blame(whose) {}
  const char* what() const noexcept override { return "an exception of the interpreter"; }

  OpaquePtr object;
  Blame blame;
  // Where in the pipeline it was raised. The interpreter attaches this when it raises the object
  // again.
  std::string note;
};

Blame blame_for(ErrorKind kind);
Blame blame_for(const std::exception_ptr& error);
inline bool is_interrupt(const std::exception_ptr& error) {
  return blame_for(error) == Blame::interrupt;
}

}  // namespace einkorn
