// What the `einkorn` command needs besides the public classes.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <numeric>
#include <set>

#include "bindings/convert.h"
#include "bindings/module.h"
#include "einkorn/array/chunks/chunk_store.h"
#include "einkorn/array/core/array_copy.h"
#include "einkorn/array/core/format.h"
#include "einkorn/array/data/selection.h"
#include "einkorn/base/values.h"
#include "einkorn/codec/image/png_writer.h"
#include "einkorn/codec/image/signatures.h"
#include "einkorn/store/posix/folder.h"
#include "einkorn/store/waiting.h"

namespace einkorn::python {
namespace {

// Of (boxes, rank, 2): each box's first and last coordinate. None if they are not known.
nb::any list_stored_boxes(const arrays::Array& array) {
  const auto store = array.driver->chunk_store();
  if (!store || !array.transform.has_identity_outputs()) return nb::borrow<nb::any>(nb::none());
  arrays::Indices bounds;
  arrays::Index count = 0;
  for (const std::string& key : without_gil([&] { return store->folder.list("", ""); })) {
    const std::optional<arrays::Box> box = store->array.box_of(key);
    if (!box) continue;
    for (const arrays::Interval side : *box) bounds.insert(bounds.end(), {side.min, side.max});
    ++count;
  }
  const Shape shape{count, std::ssize(array.domain()), 2};
  return nb::borrow<nb::any>(to_python(make_tensor(shape, bounds)));
}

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

StoreKeys possible_keys(const arrays::ChunkStore& store) {
  const arrays::StoredArray& array = store.array;
  try {
    StoreKeys keys = store.folder.list("", "");
    std::erase_if(keys, [&](const std::string& key) { return !array.box_of(key); });
    return keys;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported && error.kind() != ErrorKind::permission_denied)
      throw;
  }
  if (arrays::is_empty(array.domain)) return {};
  const arrays::Selection whole(arrays::IndexTransform::identity(array.domain),
                                arrays::Indices(array.domain.size()));
  const arrays::Partition chunks(whole, array.grid_origin, array.block.shape);
  std::set<std::string> keys;
  arrays::Indices cell;
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    chunks.piece(i, cell);
    keys.insert(array.key_of(cell));
  }
  return {keys.begin(), keys.end()};
}

// A number that changes with any stored chunk that the view is made of.
std::uint64_t version_of_chunks(const arrays::Array& view) {
  std::atomic<std::uint64_t> sum{0};
  for (const arrays::Part& part : view.parts()) {
    const auto store = part.driver->chunk_store();
    if (!store) continue;
    const StoreKeys keys = possible_keys(*store);
    awaiting_for(keys.size(), store->is_remote ? 256 : 2, [&](std::size_t i) {
      const ObjectPtr chunk = store->open(keys[i], ReadHint()).object;
      sum += std::hash<std::string>()(keys[i] + generation_of(chunk.get()));
    });
  }
  return sum;
}

arrays::Indices choose_part(const arrays::Indices& unit, const arrays::Indices& source_chunk,
                            const arrays::Indices& shape, std::size_t element_size, double bytes) {
  arrays::Dims order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  const auto layout = [&](const arrays::Indices& chunk) {
    return arrays::ChunkLayout::exactly(arrays::Indices(shape.size()), order, chunk, chunk);
  };
  return arrays::choose_copy_part(layout(unit), layout(source_chunk),
                                  arrays::domain_of_shape(shape), element_size, bytes);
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
  module.def("stored_boxes", list_stored_boxes);
  module.def("encoder_bytes", [](const arrays::Array& array, std::size_t size) {
    return require_stored(array.driver->chunk_store()).array.codec->encoder_bytes(size);
  });
  module.def("other_keys", other_keys);
  module.def("version_of_chunks", [](const arrays::Array& view) {
    return without_gil([&] { return version_of_chunks(view); });
  });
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
  module.def("choose_copy_part", choose_part);
  module.def("image_format", [](const nb::bytes& file) {
    return std::optional<std::string>(find_image_format({file.c_str(), file.size()}));
  });
  module.def("encode_png", pixels_to_png);
});

}  // namespace
}  // namespace einkorn::python
