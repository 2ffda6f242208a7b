// What worker processes need from the system, and Python does not offer.
#include <sys/mman.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include <cerrno>
#include <csignal>
#include <cstring>

#include "bindings/module.h"
#include "bindings/numpy.h"
#include "einkorn/base/error.h"
#include "einkorn/base/threads.h"

namespace einkorn::python {
namespace {

// Unlike Python's mmap, the mapping holds no descriptor, so any number can be alive.
nb::object map_memory(int descriptor, std::size_t size, bool shared) {
  void* data =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, shared ? MAP_SHARED : MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED)
    throw IoError(std::string("could not map shared memory: ") + std::strerror(errno));
  const std::shared_ptr<void> owner(data, [size](void* pages) { munmap(pages, size); });
  return to_numpy({Buffer(owner, data, size), {static_cast<std::int64_t>(size)}});
}

// Returns the descriptor of new memory with no name. Not every build of Python has os.memfd_create.
int create_memory() {
  const int descriptor = memfd_create("einkorn", MFD_CLOEXEC);
  if (descriptor >= 0) return descriptor;
  PyErr_SetFromErrno(PyExc_OSError);
  throw nb::python_error();
}

const Bindings process_bindings(Layer::base, [](nb::module_& module) {
  module.def("map_memory", map_memory, nb::arg("descriptor"), nb::arg("size"), nb::arg("shared"));
  module.def("memfd_create", create_memory);
  module.def("core_count", core_count);
  module.def("die_with_parent", [] {
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  });
});

}  // namespace
}  // namespace einkorn::python
