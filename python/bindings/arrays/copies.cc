// Long copies: rechunking and pyramids, and what tells whether their source is still the same.
#include <set>

#include "bindings/arrays/arguments.h"
#include "bindings/arrays/future.h"
#include "bindings/paths.h"
#include "einkorn/array/chunks/chunk_store.h"
#include "einkorn/array/core/array_copy.h"
#include "einkorn/array/views/pyramid.h"
#include "einkorn/store/waiting.h"

namespace einkorn::python {
namespace {

using namespace arrays;

std::vector<std::string> possible_keys(const ChunkStore& store) {
  const StoredArray& array = store.array;
  try {
    std::vector<std::string> keys = store.list_keys();
    std::erase_if(keys, [&](const std::string& key) { return !array.box_of(key); });
    return keys;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported && error.kind() != ErrorKind::permission_denied)
      throw;
  }
  if (is_empty(array.domain)) return {};
  std::set<std::string> keys;
  const Box whole = box_of(array.domain);
  BlockGrid(whole, array.grid_origin, array.block.shape)
      .for_each(whole, std::nullopt, [&](const Box& chunk, const StoredBoxes& /*stored*/) {
        Indices cell;
        for (std::size_t i = 0; i < chunk.size(); ++i) {
          cell.push_back(floor_divide(chunk[i].min - array.grid_origin[i], array.block.shape[i]));
        }
        keys.insert(array.key_of(cell));
      });
  return {keys.begin(), keys.end()};
}

// A number that changes with any stored chunk that the view is made of. Nothing if it has other
// parts.
std::optional<std::uint64_t> version_of_chunks(const Array& view) {
  std::atomic<std::uint64_t> sum{0};
  for (const Part& part : view.parts()) {
    const auto store = part.driver->chunk_store();
    if (!store) return std::nullopt;
    const std::vector<std::string> keys = possible_keys(*store);
    awaiting_for(keys.size(), store->is_remote ? 256 : 2, [&](std::size_t i) {
      const ObjectPtr chunk = store->open(keys[i], ReadHint()).object;
      sum += std::hash<std::string>()(keys[i] + generation_of(chunk.get()));
    });
  }
  return sum.load();
}

// Boxes of whole chunks, of about `bytes` each, that hold all that is stored: each dimension's
// beginning and end.
std::vector<std::vector<std::pair<Index, Index>>> stored_blocks(const Array& view, double bytes) {
  std::vector<std::vector<std::pair<Index, Index>>> blocks;
  const Array array = view.with(view.finite_transform());
  if (is_empty(array.domain())) return blocks;
  const BlockGrid chunks = read_grid(array);
  chunks.grown(write_grid(array), bytes / element_bytes(array.dtype()))
      .for_each(box_of(array.domain()), array.stored_boxes(),
                [&](const Box& box, const StoredBoxes& stored) {
                  auto& sides = blocks.emplace_back();
                  for (const Interval side : stored ? hull_of(*stored) : box)
                    sides.emplace_back(side.min, side.end());
                });
  return blocks;
}

const Bindings copy_bindings(Layer::transform, [](nb::module_& module) {
  using Self = const CopyOptions&;
  nb::class_<CopyOptions>(module, "Copy")
      .def(
          "__init__",
          [](CopyOptions* self, double memory_bytes, const nb::bytes& temporary,
             std::optional<std::int64_t> steps) {
            new (self)
                CopyOptions{memory_bytes, path_from(temporary), true, true, steps.has_value()};
            self->progress->steps = steps.value_or(0);
          },
          nb::arg("memory_bytes"), nb::arg("temporary"), nb::arg("steps").none())
      .def_prop_ro("total_bytes", [](Self self) { return self.progress->total_bytes.load(); })
      .def_prop_ro("done_bytes", [](Self self) { return self.progress->done_bytes.load(); })
      .def_prop_ro("steps", [](Self self) { return self.progress->steps.load(); })
      .def("start",
           [](Self self, const Array& source, const Array& target) {
             return FutureHandle{without_gil([&] {
                                   return target.write(source, SourceUse::may_change, self);
                                 }).state()};
           })
      .def("start_pyramid",
           [](Self self, const Array& source, const std::vector<std::pair<Array, Indices>>& given,
              const std::string& method) {
             std::vector<PyramidLevel> levels;
             for (const auto& [array, factors] : given) levels.push_back({array, factors});
             return FutureHandle{
                 without_gil([&] { return write_pyramid(source, levels, method, self); }).state()};
           });
  module.def("version_of_chunks", [](const Array& view) {
    return without_gil([&] { return version_of_chunks(view); });
  });
  module.def("stored_blocks", [](const Array& view, double bytes) {
    return without_gil([&] { return stored_blocks(view, bytes); });
  });
});

}  // namespace
}  // namespace einkorn::python
