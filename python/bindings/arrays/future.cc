#include "bindings/arrays/future.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>
#include <nanobind/typing.h>

#include "bindings/errors.h"
#include "bindings/module.h"
#include "einkorn/base/threads.h"
#include "einkorn/base/tracked_writes.h"
#include "einkorn/kvstore/change_order.h"

namespace einkorn::python {
namespace {

nb::any future_value(const FutureHandle& future) {
  const std::any& value = future.state->value();
  if (future.convert != nullptr) return nb::borrow<nb::any>(future.convert(value));
  const auto* object = std::any_cast<SharedObject>(&value);
  return nb::borrow<nb::any>(object != nullptr ? object->get() : Py_None);
}

FutureHandle run_in_background(nb::callable function, const std::vector<arrays::Claim>& claims) {
  auto work = [function = share(function)](const FutureState&) {
    return in_python([&] { return std::any(share(call(function.get(), {}))); });
  };
  return {claims.empty() ? FutureState::start(work) : arrays::OrderedChange(claims).start(work)};
}

// The callback gets a thread of its own, since it may wait for the work of the one that finished.
// That of a write may be what sees its error, so the exit waits for it too.
void call_when_done(const FutureHandle& future, nb::callable function, bool is_write) {
  const Future<Done> called;
  if (is_write) track_write(called.state());
  future.state->when_done([callback = share(function), called] {
    post_elastic([callback, called] {
      lock_interpreter();
      try {
        call(callback.get(), {});
      } catch (...) {
        const nb::object exception = to_exception(capture_error());
        PyErr_SetObject(exception.type().ptr(), exception.ptr());
        PyErr_WriteUnraisable(callback.get());
      }
      called.state()->set_value(Done());
    });
  });
}

nb::any future_error(const FutureHandle& future) {
  if (!future.state->error()) return nb::borrow<nb::any>(nb::none());
  future.state->see_error();
  return nb::borrow<nb::any>(to_exception(future.state->error()));
}

const Bindings future_bindings(Layer::store, [](nb::module_& module) {
  using Self = const FutureHandle&;
  nb::class_<arrays::Claim>(module, "Claim").doc() = "What a change touches, which orders it.";
  nb::class_<FutureHandle>(module, "Future")
      .def_static("pending", [] { return FutureHandle{std::make_shared<FutureState>()}; })
      .def_static("run", run_in_background)
      .def("done", [](Self self) { return self.state->done(); })
      .def("succeeded", [](Self self) { return self.state->done() && !self.state->error(); })
      .def("cancelled", [](Self self) { return self.state->cancelled(); })
      .def("cancel", [](Self self) { return in_library([&] { return self.state->cancel(); }); })
      .def(
          "wait",
          [](Self self, std::optional<double> seconds) {
            return in_library([&] { return self.state->wait(seconds); });
          },
          nb::arg("seconds").none())
      .def("value", future_value)
      .def("error", future_error)
      .def(
          "set_value", [](Self self, nb::handle value) { self.state->set_value(share(value)); },
          nb::arg("value").none())
      .def("set_error",
           [](Self self, nb::handle error) { self.state->set_error(from_exception(error)); })
      .def("when_done", call_when_done)
      .def("keep_until_done",
           [](Self self, nb::handle object) { self.state->when_done([kept = share(object)] {}); })
      .def(
          "track",
          [](Self self, const std::optional<FutureHandle>& whole) {
            track_write(self.state, whole ? whole->state : nullptr);
          },
          nb::arg("whole").none());
});

}  // namespace
}  // namespace einkorn::python
