#include "bindings/pipeline/generators.h"

#include <numpy/random/bitgen.h>

#include <vector>

#include "bindings/errors.h"
#include "bindings/pipeline/reference.h"
#include "einkorn/base/error.h"
#include "einkorn/pipeline/core/op.h"

namespace einkorn::python {
namespace {

// NumPy's own struct. Its `state` property would take ten times as long as a cheap function does.
struct NumpyPhilox {
  std::array<std::uint64_t, 4>* counter;
  PhiloxKey* key;
  int buffer_position;
  std::array<std::uint64_t, 4> buffer;
  int has_half_word;
  std::uint32_t half_word;
};

bitgen_t* bits_of(nb::handle bit_generator) {
  auto* bits = static_cast<bitgen_t*>(
      PyCapsule_GetPointer(nb::object(bit_generator.attr("capsule")).ptr(), "BitGenerator"));
  if (bits == nullptr) throw_pending_error();
  return bits;
}

LentGenerator::Parts make_generator() {
  nb::object generator = import_from("einkorn._base.random", "make_known_generator")();
  PyObject* bit_generator = nb::object(generator.attr("bit_generator")).ptr();
  auto* state = static_cast<NumpyPhilox*>(bits_of(bit_generator)->state);
  if (state->buffer_position != 3 || state->buffer != std::array<std::uint64_t, 4>{7, 8, 9, 10} ||
      state->has_half_word != 1 || state->half_word != 11 || *state->key != PhiloxKey{5, 6} ||
      *state->counter != std::array<std::uint64_t, 4>{1, 2, 3, 4}) {
    throw UnsupportedError(
        "this NumPy keeps a Philox generator's state in a way that einkorn does not know");
  }
  return {generator.release().ptr(), bit_generator, Py_REFCNT(bit_generator), state};
}

struct IdleGenerators : std::vector<LentGenerator::Parts> {
  ~IdleGenerators() {
    for (const LentGenerator::Parts& parts : *this) drop_reference(parts.generator);
  }
};

// Lets native ops draw from a user's Generator.
class PythonGenerator final : public Random {
 public:
  explicit PythonGenerator(nb::handle generator)
      : generator_(share(generator)),
        bits_(nb::hasattr(generator, "bit_generator") ? bits_of(generator.attr("bit_generator"))
                                                      : nullptr) {}

  std::uint64_t next() override {
    if (bits_ == nullptr) throw WrongTypeError("the record's rng is not a np.random.Generator");
    return bits_->next_uint64(bits_->state);
  }
  nb::object get() const { return nb::borrow(generator_.get()); }

 private:
  SharedObject generator_;
  bitgen_t* bits_;
};

}  // namespace

LentGenerator::LentGenerator(const Philox& state) {
  auto& idle_generators = holders_own<IdleGenerators>();
  if (idle_generators.empty()) {
    parts_ = make_generator();
  } else {
    parts_ = idle_generators.back();
    idle_generators.pop_back();
  }
  auto& numpy = *static_cast<NumpyPhilox*>(parts_.state);
  *numpy.counter = state.counter;
  *numpy.key = state.key;
  numpy = {numpy.counter, numpy.key,           state.buffer_position,
           state.buffer,  state.has_half_word, state.half_word};
}

LentGenerator::~LentGenerator() {
  if (Py_REFCNT(parts_.generator) == 1 &&
      Py_REFCNT(parts_.bit_generator) == parts_.bit_generator_references) {
    holders_own<IdleGenerators>().push_back(parts_);
  } else {
    drop_reference(parts_.generator);
  }
}

Philox LentGenerator::state() const {
  const auto& numpy = *static_cast<const NumpyPhilox*>(parts_.state);
  return {*numpy.key,          *numpy.counter, numpy.buffer, numpy.buffer_position,
          numpy.has_half_word, numpy.half_word};
}

nb::object generator_of(const RecordMetadata& metadata) {
  if (metadata.philox) return nb::borrow(LentGenerator(*metadata.philox).get());
  if (!metadata.users_generator) return nb::none();
  return static_cast<const PythonGenerator&>(*metadata.users_generator).get();
}

void set_generator(RecordMetadata& metadata, nb::handle generator) {
  metadata.philox.reset();
  metadata.users_generator =
      generator.is_none() ? nullptr : std::make_shared<PythonGenerator>(generator);
}

nb::object metadata_to_python(const RecordMetadata& metadata) {
  const nb::object key =
      metadata.record_key ? nb::int_(*metadata.record_key) : nb::object(nb::none());
  return import_from("einkorn._base.record", "RecordMetadata")(metadata.index, key,
                                                               generator_of(metadata));
}

std::unique_ptr<RecordMetadata> metadata_from_python(nb::handle metadata) {
  auto native = std::make_unique<RecordMetadata>();
  native->index = capped_size(index_from_python(metadata.attr("index")));
  if (const nb::object key = metadata.attr("record_key"); !key.is_none()) {
    native->record_key = capped_size(index_from_python(key));
  }
  set_generator(*native, metadata.attr("rng"));
  return native;
}

}  // namespace einkorn::python
