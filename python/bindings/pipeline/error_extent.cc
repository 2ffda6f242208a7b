#include "bindings/pipeline/error_extent.h"

#include "bindings/errors.h"
#include "bindings/module.h"

namespace einkorn::python {
namespace {

constexpr const char* extent_attribute = "_einkorn_extent";

// By its dict, since a class may forbid new attributes.
nb::dict attributes_of(nb::handle exception) { return exception.attr("__dict__"); }

void set_extent(nb::handle exception, ErrorExtent extent) {
  nb::dict attributes = attributes_of(exception);
  if (extent != ErrorExtent::element) {
    attributes[extent_attribute] = static_cast<int>(extent);
  } else if (attributes.contains(extent_attribute)) {
    nb::del(attributes[extent_attribute]);
  }
}

const Bindings error_extent_bindings(Layer::pipeline, [](nb::module_& module) {
  module.def("mark_as_gap", [](nb::handle exception) { set_extent(exception, ErrorExtent::rest); });
  module.def("stands_for_no_element", [](nb::handle exception) {
    return extent_of(from_exception(exception)) == ErrorExtent::nothing;
  });
});

}  // namespace

void raise_with_extent(const std::exception_ptr& error, ErrorExtent extent) {
  const nb::object exception = to_exception(error);
  set_extent(exception, extent);
  std::rethrow_exception(from_exception(exception));
}

ErrorExtent extent_of(const std::exception_ptr& error) {
  const nb::dict attributes = attributes_of(to_exception(error));
  if (!attributes.contains(extent_attribute)) return ErrorExtent::element;
  return static_cast<ErrorExtent>(nb::cast<int>(attributes[extent_attribute]));
}

}  // namespace einkorn::python
