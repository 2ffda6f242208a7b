#include "einkorn/base/modules.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <filesystem>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

// It is found as the library loads, since its path may be relative to the current folder.
const std::filesystem::path& library_folder = *new auto([] {
  Dl_info library{};
  ::dladdr(reinterpret_cast<void*>(&find_in_module), &library);
  std::error_code ignored;
  return std::filesystem::absolute(library.dli_fname, ignored).parent_path();
}());

}  // namespace

void* find_in_module(const Module& module, const char* symbol) {
  const auto path = library_folder / fmt::format("libeinkorn_{}.so", module.name);
  // Its libraries stay its own, so that other copies of them can be in the process.
  void* handle = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (void* found = handle != nullptr ? ::dlsym(handle, symbol) : nullptr) return found;
  const std::string cause = ::dlerror();
  std::error_code ignored;
  throw UnsupportedError(fmt::format(
      "to read {}, install the package {}{} ({})", module.serves, module.package,
      std::filesystem::exists(path, ignored) ? "" : ", and then build einkorn again", cause));
}

}  // namespace einkorn
