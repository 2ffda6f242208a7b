// The interpreter's part in the report of failed writes. einkorn._base.exit says when each is
// called.
#include <nanobind/stl/string.h>

#include "bindings/errors.h"
#include "bindings/module.h"
#include "einkorn/base/tracked_writes.h"

namespace einkorn::python {
namespace {

std::string describe_exception(const std::exception_ptr& error) {
  return in_python([&] {
    const nb::object describe = import_from("einkorn._base.exit", "describe");
    return nb::cast<std::string>(call(describe, {python::to_exception(error).ptr()}));
  });
}

const Bindings exit_bindings(Layer::base, [](nb::module_& module) {
  module.def("wait_for_writes", [] { without_gil(wait_for_tracked_writes); });
  module.def("prepare_exit_report",
             [] { without_gil([] { prepare_exit_report(describe_exception); }); });
  module.def("report_failed_writes", [] { return without_gil(report_failed_writes); });
  // After an uncaught Ctrl-C, the process ends by a signal and not by exit().
  Py_AtExit([] { report_failed_writes(); });
});

}  // namespace
}  // namespace einkorn::python
