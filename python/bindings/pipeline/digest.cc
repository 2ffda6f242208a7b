// A running digest of Python elements, which is the same in every process.
#include <algorithm>
#include <bit>
#include <cstring>

#include "bindings/convert.h"
#include "bindings/errors.h"
#include "bindings/module.h"
#include "bindings/pipeline/reference.h"
#include "einkorn/base/blame.h"
#include "einkorn/pipeline/state/state.h"

namespace einkorn::python {
namespace {

// Of long values it takes both ends.
void add_bytes(Digest& digest, std::string_view bytes) {
  constexpr std::size_t end_size = 256;
  digest.add(bytes.size());
  for (std::size_t at = 0; at < bytes.size(); at += 8) {
    if (at == end_size && bytes.size() > 2 * end_size) at = bytes.size() - end_size;
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data() + at, std::min<std::size_t>(8, bytes.size() - at));
    digest.add(word);
  }
}

// Other objects may hold addresses, or be dear to look into, so they count for nothing.
Element look_into(nb::handle object) {
  if (nb::hasattr(object, "__fspath__")) return to_native(call_method(object, "__fspath__"));
  if (nb::hasattr(object, "__dataclass_fields__")) {
    return to_native(nb::getattr(object, "__dict__", nb::none()));
  }
  const bool is_container = PyTuple_Check(object.ptr()) || PyList_Check(object.ptr()) ||
                            PyDict_Check(object.ptr()) || nb::hasattr(object, "__dlpack__");
  Element native = is_container ? wrap(object) : Element();
  native.coerce();
  return native.get<OpaquePtr>() == nullptr ? native : Element();
}

void add_element(Digest& digest, const Element& element, int depth) {
  if (depth == 0) return;
  if (const auto* dict = element.get<Dict>()) {
    // Keys may come from a set, so their order does not count.
    std::uint64_t sum = 0;
    for (std::size_t i = 0; i < dict->values.size(); ++i) {
      Digest field;
      add_bytes(field, (*dict->keys)[i]);
      add_element(field, dict->values[i], depth - 1);
      sum += field.value();
    }
    digest.add(sum);
  } else if (const auto* list = element.get<List>()) {
    for (const Element& value : list->values) add_element(digest, value, depth - 1);
    digest.add(list->values.size());
  } else if (const auto* tensor = element.get<Tensor>()) {
    add_bytes(digest, tensor->buffer.view());
  } else if (const auto* string = element.get<String>()) {
    add_bytes(digest, string->buffer.view());
  } else if (const auto* bytes = element.get<Bytes>()) {
    add_bytes(digest, bytes->buffer.view());
  } else if (const auto* integer = element.get<std::int64_t>()) {
    digest.add(static_cast<std::uint64_t>(*integer));
  } else if (const auto* real = element.get<double>()) {
    digest.add(std::bit_cast<std::uint64_t>(*real));
  } else if (const auto* flag = element.get<bool>()) {
    digest.add(static_cast<std::uint64_t>(*flag));
  } else if (!element.is_none()) {
    add_element(digest, look_into(to_python(element)), depth - 1);
  }
}

// The result fits the integers of every reader of JSON.
std::uint64_t digest_element(std::uint64_t before, nb::handle element) {
  constexpr int deepest = 8;
  Digest digest;
  digest.add(before);
  try {
    in_python([&] { add_element(digest, to_native(element), deepest); });
  } catch (...) {
    // One that cannot be looked into, such as a tensor on a GPU, fails the same way on each pass.
    if (is_interrupt(capture_error())) throw;
  }
  return (digest.value() ^ digest.value() >> 53) & ((std::uint64_t{1} << 53) - 1);
}

const Bindings digest_bindings(Layer::pipeline, [](nb::module_& module) {
  using namespace nb::literals;
  module.def("digest_element", digest_element, "before"_a, "element"_a.none());
});

}  // namespace
}  // namespace einkorn::python
