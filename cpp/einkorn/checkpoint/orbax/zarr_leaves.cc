#include "einkorn/checkpoint/orbax/zarr_leaves.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/array/chunks/value_reader.h"
#include "einkorn/array/core/format.h"
#include "einkorn/base/threads.h"
#include "einkorn/store/ocdbt/database.h"
#include "einkorn/store/waiting.h"

namespace einkorn::checkpoint::orbax {
namespace {

constexpr std::size_t most_bytes_in_flight = std::size_t{2} << 30;
// Values up to this size are not worth a request each, and are fetched together in turns.
constexpr std::uint64_t largest_merged_value = std::uint64_t{1} << 20;
constexpr std::uint64_t most_merged_bytes = std::uint64_t{128} << 20;

// What is larger than all of it goes alone.
class ByteBudget {
 public:
  // Keep the result while the bytes are in use.
  std::shared_ptr<void> take(std::size_t bytes) {
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [&] { return used_ == 0 || used_ + bytes <= most_bytes_in_flight; });
    used_ += bytes;
    lock.unlock();
    return {nullptr, [this, bytes](void*) {
              const std::lock_guard held(mutex_);
              used_ -= bytes;
              freed_.notify_all();
            }};
  }

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  std::size_t used_ = 0;
};

Grid grid_of(const ArrayLeaf& leaf) { return {box_of_shape(leaf.shape), leaf.chunk_shape}; }

// Of the chunks from the first on, those whose values are in memory now, and null for the others.
std::vector<ObjectPtr> fetch_small(const std::vector<ZarrLeaf>& leaves,
                                   std::span<const TouchedCell> chunks) {
  std::vector<ObjectPtr> values;
  for (std::uint64_t bytes = 0; values.size() < chunks.size() && bytes < most_merged_bytes;) {
    const TouchedCell& chunk = chunks[values.size()];
    const arrays::ChunkStore& store = *leaves[chunk.array].chunks;
    ObjectPtr& value = values.emplace_back();
    if (!store.is_remote || !leaves[chunk.array].is_in_ocdbt) continue;
    value = store.folder.open_value(store.array.key_of(chunk.cell));
    if (value && value->size() > largest_merged_value) value = nullptr;
    bytes += value ? value->size() : 0;
  }
  try {
    ocdbt::fetch_together(values);
  } catch (const NotFoundError&) {
    // Reading them one by one then names the leaf.
    return values;
  }
  return values;
}

// `value` is null unless it has been opened.
void read_chunk(const ZarrLeaf& leaf, const Indices& cell, ObjectPtr value,
                const std::vector<Block>& targets, ByteBudget& budget) {
  const arrays::StoredArray& array = leaf.chunks->array;
  const arrays::BlockLayout& layout = array.block;
  const Box box = grid_of(leaf.description).cell_box(cell);
  const bool is_plain = box_shape(box) == layout.shape &&
                        layout.strides == arrays::dense_strides(layout.shape, layout.dtype.size);
  const auto in_place = is_plain && targets.size() == 1 ? targets[0].run(box) : std::nullopt;
  const std::shared_ptr<void> share = budget.take(layout.bytes * (in_place ? 1 : 2));
  throw_if_cancelled();
  arrays::ValueReader reader(*leaf.chunks, array.key_of(cell));
  if (value) reader.adopt({std::move(value)});
  Block block{box, {layout.dtype, layout.shape, layout.fill_strides, layout.fill}};
  if (const std::optional<Extent> range = reader.find_chunk(cell)) {
    leaf.chunks->check_stored_size(range->size);
    const Buffer stored = reader.read_bytes(*range);
    if (in_place)
      return array.codec->decode_into(stored, layout.shape, {in_place->data(), in_place->size()});
    block.memory = {layout.dtype, layout.shape, layout.strides, leaf.chunks->decode(stored, cell)};
  } else if (!leaf.chunks->options.fills_missing) {
    throw NotFoundError("it is missing");
  }
  for (const Block& target : targets) block.copy_to(target);
}

}  // namespace

ZarrLeaf ZarrLeaf::open(const KvStore& folder, std::string leaf, bool is_zarr3,
                        bool may_lack_chunks) {
  const arrays::ArrayFormat& format = *arrays::find_format(is_zarr3 ? "zarr3" : "zarr");
  const std::string name = folder.describe(format.metadata_key());
  const Json document = folder.read_json(format.metadata_key());
  if (document.is_null())
    throw NotFoundError(fmt::format("cannot restore {}: {} is missing", leaf, name));
  try {
    arrays::StoredArray array = format.parse(document, Json::object());
    const arrays::BlockLayout& block = array.block;
    if (block.dtype.is_variable() || block.has_other_fields)
      throw UnsupportedError("its elements are no numbers");
    ArrayLeaf description{leaf, block.dtype, arrays::shape_of(array.domain), block.shape,
                          folder.describe("")};
    if (arrays::checked_product(grid_of(description).counts()) > most_chunks) {
      throw LimitExceededError(fmt::format("it has more than {} chunks", most_chunks));
    }
    return {std::move(description),
            std::make_shared<arrays::ChunkStore>(
                std::move(array), folder, arrays::ChunkOptions{.fills_missing = may_lack_chunks})};
  } catch (const Error& error) {
    throw_error(
        error.kind() == ErrorKind::invalid_argument ? ErrorKind::corrupt_data : error.kind(),
        fmt::format("cannot restore {} from {}: {}", leaf, name, error.what()));
  }
}

void read_leaves(const std::vector<ZarrLeaf>& leaves, const std::vector<Region>& regions,
                 const std::vector<arrays::NdArray>& results) {
  std::vector<TouchedCell> chunks = cells_touched(
      regions, [&](std::size_t array) { return std::vector{grid_of(leaves[array].description)}; });
  if (chunks.empty()) return;
  // The small ones come last, so that the threads end together.
  std::ranges::stable_sort(chunks, std::greater(), [&](const TouchedCell& chunk) {
    return leaves[chunk.array].chunks->array.block.bytes;
  });
  ByteBudget budget;
  const int threads = std::max(leaves[chunks[0].array].chunks->is_remote ? 32 : 4, core_count());
  for (std::span<const TouchedCell> rest = chunks; !rest.empty();) {
    std::vector<ObjectPtr> values = fetch_small(leaves, rest);
    awaiting_for(values.size(), threads, [&](std::size_t i) {
      const ZarrLeaf& leaf = leaves[rest[i].array];
      std::vector<Block> targets;
      for (const std::size_t number : rest[i].regions)
        targets.push_back({regions[number].box, results[number]});
      try {
        read_chunk(leaf, rest[i].cell, std::move(values[i]), targets, budget);
      } catch (const Error& error) {
        const std::string key = leaf.chunks->array.key_of(rest[i].cell);
        throw_error(error.kind(),
                    fmt::format("cannot restore {} from the chunk {}: {}", leaf.description.name,
                                leaf.chunks->folder.describe(key), error.what()));
      }
    });
    rest = rest.subspan(values.size());
  }
}

}  // namespace einkorn::checkpoint::orbax
