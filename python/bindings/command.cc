// What the `einkorn` command needs besides the public classes.
#include <nanobind/stl/vector.h>

#include <numeric>

#include "bindings/convert.h"
#include "bindings/module.h"
#include "einkorn/array/array_copy.h"
#include "einkorn/array/chunk_store.h"
#include "einkorn/base/values.h"
#include "einkorn/codec/image/png_writer.h"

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
  module.def("choose_copy_part", choose_part);
  module.def("encode_png", pixels_to_png);
});

}  // namespace
}  // namespace einkorn::python
