// np.random.Generator objects for elements' random streams. Everything here needs the GIL.
#pragma once

#include "bindings/interpreter.h"
#include "einkorn/pipeline/core/item.h"

namespace einkorn::python {

// A Generator in the given state, for one call of a user's function. Making one takes far longer
// than most functions do, so it is used again unless the function kept a reference to it.
class LentGenerator {
 public:
  explicit LentGenerator(const Philox& state);
  LentGenerator(const LentGenerator&) = delete;
  LentGenerator& operator=(const LentGenerator&) = delete;
  ~LentGenerator();

  PyObject* get() const { return parts_.generator; }
  Philox state() const;

  struct Parts {
    PyObject* generator;
    PyObject* bit_generator;
    Py_ssize_t bit_generator_references;
    void* state;
  };

 private:
  Parts parts_;
};

// The record's generator, or None. One that is made from its Philox does not write back to it.
nb::object generator_of(const RecordMetadata& metadata);
void set_generator(RecordMetadata& metadata, nb::handle generator);

// To and from einkorn.RecordMetadata.
nb::object metadata_to_python(const RecordMetadata& metadata);
std::unique_ptr<RecordMetadata> metadata_from_python(nb::handle metadata);

}  // namespace einkorn::python
