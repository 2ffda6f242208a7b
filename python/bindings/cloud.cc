// What remote stores add to specs and contexts.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "bindings/arrays/arguments.h"
#include "bindings/arrays/context.h"
#include "bindings/paths.h"
#include "einkorn/store/network/secrets.h"
#include "einkorn/store/open/spec.h"

namespace einkorn::python {
namespace {

const Bindings cloud_bindings(Layer::array, [](nb::module_& module) {
  module.def("context_secrets", [](const ContextHandle& handle) {
    return network::secrets_in(handle.context->concealed());
  });
  for (const auto& [name, change] : {std::pair("conceal_path", &network::conceal_path),
                                     std::pair("public_path", &network::public_path)}) {
    module.def(name, [function = change](const nb::bytes& path) {
      return bytes_of(function(path_from(path)));
    });
  }
  module.def("reveal_path",
             [](const nb::bytes& path) { return bytes_of(network::reveal(path_from(path))); });
  module.def("learn_secrets", network::learn_secrets);
  module.def("kvstore_spec_without_context", [](nb::handle spec) {
    return from_json(kvstore_spec_without_context(to_json(spec)));
  });
});

}  // namespace
}  // namespace einkorn::python
