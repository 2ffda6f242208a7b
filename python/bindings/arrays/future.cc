#include "bindings/arrays/future.h"

#include <nanobind/stl/optional.h>
#include <nanobind/typing.h>

#include "bindings/errors.h"
#include "bindings/module.h"
#include "einkorn/array/write_queue.h"
#include "einkorn/base/threads.h"

namespace einkorn::python {
namespace {

nb::any future_value(const FutureHandle& future) {
  const std::any& value = future.state->value();
  if (future.convert != nullptr) return nb::borrow<nb::any>(future.convert(value));
  const auto* object = std::any_cast<SharedObject>(&value);
  return nb::borrow<nb::any>(object != nullptr ? object->get() : Py_None);
}

FutureHandle run_in_background(nb::callable function, bool is_write) {
  const auto state = FutureState::start([work = share(function)](const FutureState&) {
    return in_python([&] { return std::any(share(call(work.get(), {}))); });
  });
  if (is_write) arrays::track_write(state);
  return {state};
}

// The callback gets a thread of its own, since it may wait for the work of the one that finished.
void call_when_done(const FutureHandle& future, nb::callable function) {
  future.state->when_done([callback = share(function)] {
    post_elastic([callback] {
      lock_host();
      try {
        call(callback.get(), {});
      } catch (...) {
        const nb::object exception = to_exception(capture_error());
        PyErr_SetObject(exception.type().ptr(), exception.ptr());
        PyErr_WriteUnraisable(callback.get());
      }
    });
  });
}

void warn_if_failed(const FutureHandle& future) {
  const RetakeGil retake;
  future.state->when_done([state = future.state.get()] {
    if (!state->error() || state->cancelled()) return;
    lock_host();
    const nb::object exception = to_exception(state->error());
    if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "a write that nobody waited for failed: %S",
                         exception.ptr()) != 0) {
      PyErr_WriteUnraisable(nullptr);
    }
  });
}

const Bindings future_bindings(Layer::store, [](nb::module_& module) {
  using Self = const FutureHandle&;
  nb::class_<FutureHandle>(module, "Future")
      .def_static("pending", [] { return FutureHandle{std::make_shared<FutureState>()}; })
      .def_static("run", run_in_background)
      .def("done", [](Self self) { return self.state->done(); })
      .def("cancelled", [](Self self) { return self.state->cancelled(); })
      .def("cancel", [](Self self) { return in_library([&] { return self.state->cancel(); }); })
      .def(
          "wait",
          [](Self self, std::optional<double> seconds) {
            return in_library([&] { return self.state->wait(seconds); });
          },
          nb::arg("seconds").none())
      .def("value", future_value)
      .def("error",
           [](Self self) {
             return nb::borrow<nb::any>(self.state->error() ? to_exception(self.state->error())
                                                            : nb::none());
           })
      .def(
          "set_value", [](Self self, nb::handle value) { self.state->set_value(share(value)); },
          nb::arg("value").none())
      .def("set_error",
           [](Self self, nb::handle error) { self.state->set_error(from_exception(error)); })
      .def("when_done", call_when_done)
      .def("warn_if_failed", warn_if_failed);
  module.def("wait_for_writes", [] { without_gil(arrays::wait_for_tracked_writes); });
});

}  // namespace
}  // namespace einkorn::python
