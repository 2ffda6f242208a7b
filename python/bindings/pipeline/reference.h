// How native stages reach the Python objects that they call. They hold them weakly: the Python
// datasets and iterators own them, so the garbage collector sees every reference and can free
// cycles.
#pragma once

#include "bindings/interpreter.h"
#include "einkorn/pipeline/order/index.h"

namespace einkorn::python {

// Any thread may copy or drop one.
class Reference {
 public:
  // To `owner` itself, or to one of its attributes.
  explicit Reference(nb::handle owner, const char* attribute = nullptr);

  // Needs the GIL. Throws if the owner is gone.
  nb::object get() const;

 private:
  SharedObject weak_owner_;
  SharedObject attribute_;
};

nb::object index_to_python(Index index);
Index index_from_python(nb::handle index);

// Calls a method of a Python object as `call` does.
nb::object call_method(nb::handle object, const char* name,
                       std::initializer_list<PyObject*> arguments = {});

}  // namespace einkorn::python
