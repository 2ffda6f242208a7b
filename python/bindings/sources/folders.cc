// What Python asks about class folders.
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/handles.h"
#include "bindings/interpreter.h"
#include "bindings/module.h"
#include "bindings/paths.h"
#include "einkorn/sources/files/folder_source.h"

namespace einkorn::python {
namespace {

// For each: its name, the paths of its images, and how many other files it has.
auto describe_class_folders(const nb::bytes& root) {
  const std::string path = path_from(root);
  std::vector<std::tuple<nb::bytes, std::vector<nb::bytes>, std::size_t>> folders;
  for (const auto& [name, folder] :
       without_gil([&] { return find_class_folders(folder_at(path)); })) {
    std::vector<nb::bytes> images;
    for (std::size_t i = 0; i < folder.wanted.size(); ++i)
      images.push_back(bytes_of(folder.wanted[i]));
    folders.emplace_back(bytes_of(name), std::move(images), folder.others);
  }
  return folders;
}

const Bindings folder_bindings(Layer::sources, [](nb::module_& module) {
  module.def("classes_of", [](const SourceHandle& handle) {
    std::vector<nb::bytes> names;
    for (const std::string& name : dynamic_cast<const FolderSource&>(*handle.source).classes()) {
      names.push_back(bytes_of(name));
    }
    return names;
  });
  module.def("class_folders", describe_class_folders);
});

}  // namespace
}  // namespace einkorn::python
