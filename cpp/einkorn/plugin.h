// What a plug-in includes: a shared library of transforms, which load_plugin makes known by name.
//
//   struct IsEven : einkorn::Filter {
//     bool filter(einkorn::Element x) const override { ... }
//   };
//   EINKORN_PLUGIN(plugin) { plugin.add<IsEven>("IsEven"); }
#pragma once

#include "einkorn/base/error.h"
#include "einkorn/ops/op_class.h"
#include "einkorn/version.h"

namespace einkorn {

struct Plugin {
  template <typename T>
  void add(std::string name) {
    classes.push_back(OpClass::of<T>(std::move(name)));
  }

  std::vector<OpClass> classes;
};

// Runs the library's code, and registers its transforms; the second time, it only returns them.
// One that was built for another version of einkorn is refused before any of its code runs.
Plugin load_plugin(const std::string& path);

// Lets a program's own transform be made by make_op, saved and loaded, as a plug-in's is.
template <typename T>
void register_transform(std::string name) {
  register_ops({OpClass::of<T>(std::move(name))});
}

}  // namespace einkorn

#define EINKORN_PLUGIN_MARK "a plug-in for einkorn "

#define EINKORN_PLUGIN(plugin)                                                 \
  extern "C" [[gnu::visibility("default")]] const char einkorn_plugin_mark[] = \
      EINKORN_PLUGIN_MARK EINKORN_VERSION_STRING;                              \
  extern "C" [[gnu::visibility("default")]] void einkorn_plugin(einkorn::Plugin& plugin)
