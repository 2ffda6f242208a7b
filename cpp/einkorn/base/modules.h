// Modules: small libraries beside libeinkorn, each of which links one that is too large for it or
// is under the GPL. A module is loaded on first use, and stays. Its sources are in cpp/modules.
#pragma once

#include <string_view>

#include "einkorn/base/fork.h"

namespace einkorn {

struct Module {
  std::string_view name;     // Of its folder.
  std::string_view serves;   // For a message: "TIFF".
  std::string_view package;  // In Debian.
};

// Throws an UnsupportedError that names the package, if the module or its library is missing.
void* find_in_module(const Module& module, const char* symbol);

// A function that the module defines with C linkage. Any thread may call it.
#define EINKORN_FROM_MODULE(module, function)                                                    \
  made_once([] {                                                                                 \
    return new auto(reinterpret_cast<decltype(&(function))>(find_in_module(module, #function))); \
  })

}  // namespace einkorn
