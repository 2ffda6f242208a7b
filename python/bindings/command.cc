// What the `einkorn` command needs besides the public classes.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "bindings/convert.h"
#include "bindings/module.h"
#include "einkorn/array/chunks/chunk_store.h"
#include "einkorn/array/core/array.h"
#include "einkorn/array/core/format.h"
#include "einkorn/base/values.h"
#include "einkorn/codec/image/png_writer.h"
#include "einkorn/codec/image/signatures.h"
#include "einkorn/codec/media/containers.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn::python {
namespace {

using StoreKeys = std::vector<std::string>;

const arrays::ChunkStore& require_stored(const std::shared_ptr<const arrays::ChunkStore>& store) {
  if (!store) throw UnsupportedError("a view has no chunks of its own");
  return *store;
}

// Those that are not the names of the array's chunks.
StoreKeys other_keys(const arrays::Array& array, StoreKeys keys) {
  const auto store = array.driver->chunk_store();
  std::erase_if(keys, [&](const auto& key) { return require_stored(store).array.box_of(key); });
  return keys;
}

nb::bytes pixels_to_png(nb::handle array) {
  constexpr int quick_level = 3;
  const Tensor pixels = to_native(array).as_tensor();
  require_dtype(pixels, DType::uint8);
  const Buffer png = encode_png(pixels.buffer,
                                {static_cast<std::uint32_t>(pixels.shape[1]),
                                 static_cast<std::uint32_t>(pixels.shape[0]), pixels.shape[2]},
                                quick_level);
  return nb::bytes(png.data(), png.size());
}

const Bindings command_bindings(Layer::sources, [](nb::module_& module) {
  module.def("encoder_bytes", [](const arrays::Array& array, std::size_t size) {
    return require_stored(array.driver->chunk_store()).array.codec->encoder_bytes(size);
  });
  module.def("other_keys", other_keys);
  module.def("chunk_suffixes", [] {
    return StoreKeys(arrays::chunk_suffixes.begin() + 1, arrays::chunk_suffixes.end());
  });
  module.def("exchange_folders", [](const std::string& first, const std::string& second) {
    return without_gil([&] { return exchange_folders(first, second); });
  });
  module.def("update_consolidated", [](const arrays::KvStore& node, const std::string& driver) {
    without_gil(
        [&] { arrays::format_of_groups(driver).update_copies(node, arrays::Reach::all_below); });
  });
  module.def("find_stale_copies", [](const arrays::KvStore& node, const std::string& driver) {
    return without_gil([&] { return arrays::format_of_groups(driver).find_stale_copies(node); });
  });
  nb::class_<Upload>(module, "Upload")
      .def_static("begin",
                  [](const arrays::KvStore& file) {
                    return without_gil([&] { return file.store->begin_upload(file.full_key("")); });
                  })
      .def("append",
           [](Upload& self, const nb::bytes& bytes) {
             without_gil(
                 [&, view = std::string_view(bytes.c_str(), bytes.size())] { self.append(view); });
           })
      .def("commit", [](Upload& self) { without_gil([&] { self.commit(); }); });
  module.def("image_format", [](const nb::bytes& file) {
    return std::optional<std::string>(find_image_format({file.c_str(), file.size()}));
  });
  module.def("is_media",
             [](const nb::bytes& start) { return is_media({start.c_str(), start.size()}); });
  module.def("encode_png", pixels_to_png);
});

}  // namespace
}  // namespace einkorn::python
