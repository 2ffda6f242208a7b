// The running pipeline.
#include "einkorn/pipeline/graph/iterator.h"

#include <nanobind/stl/optional.h>

#include "bindings/convert.h"
#include "bindings/handles.h"
#include "bindings/module.h"
#include "bindings/pipeline/error_extent.h"
#include "bindings/pipeline/generators.h"
#include "bindings/pipeline/user_stream.h"
#include "bindings/pipeline/workers.h"
#include "einkorn/base/error.h"
#include "einkorn/pipeline/execution/activity.h"

namespace einkorn::python {
namespace {

// `keeper` is a set, which keeps the iterator's Python parts for as long as it lives.
void open_iterator(Iterator* self, const StreamHandle& handle, nb::handle keeper,
                   bool stamps_states, std::optional<double> warn_above,
                   std::optional<double> fail_above) {
  const StreamContext* outer = enclosing_context();
  StreamContext context = outer != nullptr ? *outer : StreamContext();
  if (outer == nullptr) context.filter_limits = {warn_above, fail_above};
  context.closed = std::make_shared<CloseFlag>();
  context.interpreter_owner = wrap(nb::weakref(keeper));
  in_library(
      [&] { new (self) Iterator(handle.stage, context, stamps_states && outer == nullptr); });
}

std::optional<Item> next_item(Iterator& iterator) {
  try {
    return in_library([&] { return iterator.next_item(); });
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::cancelled) throw;
    raise_with_extent(std::current_exception(), ErrorExtent::nothing);
  } catch (const InterpreterError& error) {
    if (error.blame == Blame::interrupt) throw;
    raise_with_extent(std::current_exception(), ErrorExtent::nothing);
  } catch (const std::bad_alloc&) {
    raise_with_extent(std::current_exception(), ErrorExtent::nothing);
  }
}

template <bool AsRecord>
nb::object next_element(Iterator& iterator) {
  const double outside = seconds_in_inner_iterators - iterator.seconds_waited();
  const std::optional<Item> item = next_item(iterator);
  seconds_in_inner_iterators = outside + iterator.seconds_waited();
  if (!item) {
    // A null result raises what is pending, without the cost of a C++ exception.
    PyErr_SetNone(PyExc_StopIteration);
    return {};
  }
  if (item->error) {
    raise_with_extent(item->error, item->extent);
  }
  nb::object value = to_python(item->value);
  if (!AsRecord) return value;
  return import_from("einkorn._base.record", "Record")(
      metadata_to_python(item->metadata ? *item->metadata : RecordMetadata()), value);
}

const Bindings iterator_bindings(Layer::pipeline, [](nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Iterator>(module, "Iterator")
      .def("__init__", open_iterator, "stage"_a, "keeper"_a, "stamps_states"_a,
           "warn_above"_a.none(), "fail_above"_a.none())
      .def("__iter__", [](nb::handle_t<Iterator> self) { return self; })
      .def("__next__", next_element<false>)
      .def("next_record", next_element<true>)
      .def("state",
           [](Iterator& self) {
             const State state = in_library([&] { return self.state(); });
             refuse_missing_states(state);
             return to_python(state);
           })
      .def(
          "restore",
          [](Iterator& self, nb::handle saved, bool check) {
            State state = to_native(saved);
            in_library([&] { self.restore(std::move(state), check); });
          },
          "state"_a.none(), "check"_a)
      .def("start", [](Iterator& self) { in_library([&] { self.start(); }); })
      .def("close", [](Iterator& self) { in_library([&] { self.close(); }); })
      .def("take_statistics",
           [](const Iterator& self) { return statistics_to_python(self.statistics().take()); })
      .def("statistics", [](const Iterator& self) {
        return nb::make_tuple(statistics_to_python(self.statistics().snapshot()),
                              self.seconds_waited(), self.seconds_running());
      });
  module.def("wait_for_activity_to_end", [] { in_library(wait_for_activity_to_end); });
});

}  // namespace
}  // namespace einkorn::python
