// How native code calls into Python and holds its objects, from any thread. See base/interpreter.h
// for the lazy way in which the GIL is held.
//
// In free-threaded Python, "holding the GIL" means being attached to the interpreter, and many
// threads are at once. So it guards nothing: keep a cache in `holders_own`, guard other state with
// an nb::ft_mutex, and read a user's dict or list under an nb::ft_object_guard. A thread must still
// let go before it waits, since the garbage collector waits for every holder.
#pragma once

#include <nanobind/nanobind.h>

#include <initializer_list>
#include <memory>
#include <utility>

#include "einkorn/base/interpreter.h"

namespace einkorn::python {

namespace nb = nanobind;

// Put one in every bound function that calls into the library, which may let go of the GIL. It
// takes the GIL again when it goes, so it must go before any nb::object does.
class RetakeGil {
 public:
  RetakeGil() = default;
  RetakeGil(const RetakeGil&) = delete;
  RetakeGil& operator=(const RetakeGil&) = delete;
  ~RetakeGil();
};

// Returns work(), holding the GIL. `work` starts with the GIL, and may let go of it.
template <typename Work>
auto in_library(Work work) {
  const RetakeGil retake;
  return work();
}

// Returns work(), which runs without the GIL.
template <typename Work>
auto without_gil(Work work) {
  const RetakeGil retake;
  unlock_interpreter();
  return work();
}

// Drops a reference from any thread. Without the GIL it is queued for the next holder, and after
// the interpreter has shut down it is leaked.
void drop_reference(PyObject* object);

// A reference that any thread may copy and drop.
using SharedObject = std::shared_ptr<PyObject>;
inline SharedObject share(nb::handle object) { return {object.inc_ref().ptr(), drop_reference}; }

// A T that the holder of the GIL may use with no lock: the process's or, in free-threaded Python,
// the thread's. The latter goes with its thread, without the GIL.
template <typename T>
T& holders_own() {
#ifdef Py_GIL_DISABLED
  // A finalizer that runs as the thread ends may come here after the T has gone.
  thread_local T* own = nullptr;
  if (own == nullptr) {
    own = new T;
    thread_local const struct Owner {
      ~Owner() { delete std::exchange(own, nullptr); }
    } owner;
  }
  return *own;
#else
  static T& own = *new T;
  return own;
#endif
}

// Calls a user's function, holding the GIL. Throws InterpreterError.
nb::object call(nb::handle function, std::initializer_list<PyObject*> arguments);

// An attribute of a module, such as one of the package's own. Needs the GIL.
nb::object import_from(const char* module, const char* name);

// True once the interpreter has begun to exit: native threads may no longer enter it.
bool is_exiting();

}  // namespace einkorn::python
