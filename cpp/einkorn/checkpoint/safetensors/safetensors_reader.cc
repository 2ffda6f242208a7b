// Reads a safetensors file, or a folder of them, as a flat dict. It opens only the files that have
// the wanted tensors, and reads only the rows that the regions touch.
#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/threads.h"
#include "einkorn/checkpoint/boxes.h"
#include "einkorn/checkpoint/safetensors/folder.h"
#include "einkorn/checkpoint/safetensors/header.h"
#include "einkorn/store/atomic_store.h"
#include "einkorn/store/posix/folder.h"
#include "einkorn/store/reopenable.h"
#include "einkorn/store/request_window.h"
#include "einkorn/store/waiting.h"

namespace einkorn::checkpoint::safetensors {
namespace {

// A tensor is read in slabs of rows. One that is wanted only in part goes through a buffer.
constexpr Index local_slab_bytes = Index{2} << 20;
constexpr Index remote_slab_bytes = Index{8} << 20;
// Most headers fit in this.
constexpr std::uint64_t first_read_bytes = 64 << 10;

ObjectPtr open_start(const Location& file) {
  return await(file.store->start_open(file.key, {ReadHint::Part::range, first_read_bytes}));
}

ObjectPtr open_whole(const Location& file) {
  return await(file.store->start_open(file.key, {ReadHint::Part::whole, 32 << 20, 0, 1 << 16}));
}

[[noreturn]] void refuse_replaced(const Location& file) {
  throw ConflictError(fmt::format("{} was replaced while it was being read", file.describe()));
}

// One version of a file.
struct WeightFile {
  WeightFile(const Location& location, const ObjectPtr& opened)
      : name(location.describe()),
        object(
            [location, generation = opened->generation(),
             kept = location.store->is_remote() ? opened : nullptr] {
              ObjectPtr again = kept ? kept : location.store->open(location.key);
              if (!kept && generation_of(again.get()) != generation) refuse_replaced(location);
              return again;
            },
            !location.store->is_remote()) {
    try {
      header = read_header(*opened);
    } catch (const Error& error) {
      throw_error(error.kind(), fmt::format("cannot read {}: {}", name, error.what()));
    }
  }

  std::string name;
  Reopenable object;
  Header header;
};
using WeightFilePtr = std::shared_ptr<const WeightFile>;

struct Located {
  WeightFilePtr file;  // Null if the tensor has not been described.
  const TensorEntry* entry = nullptr;
};

// Gives each 4-bit element of `packed` a byte. It may begin with the high half of its first byte.
Buffer unpack(const Buffer& packed, std::size_t skipped, std::size_t count) {
  Buffer elements = Buffer::allocate(count);
  for (std::size_t i = skipped; i < skipped + count; ++i) {
    elements.data()[i - skipped] = (packed.data()[i / 2] >> (i % 2 * 4)) & 15;
  }
  return elements;
}

// What the regions need of one slab: the bytes from their first element there to their last.
class SlabRead {
 public:
  SlabRead(const Located& tensor, const ArrayLeaf& leaf, const Box& slab,
           std::vector<Block> targets)
      : tensor_(tensor),
        leaf_(leaf),
        targets_(std::move(targets)),
        hull_(arrays::intersect(slab, targets_[0].box)) {
    for (const Block& target : targets_) {
      std::ranges::transform(hull_, arrays::intersect(slab, target.box), hull_.begin(),
                             &arrays::Interval::hull);
    }
    const Indices steps = arrays::dense_strides(leaf.shape, 1);
    for (std::size_t i = 0; i < hull_.size(); ++i) {
      first_ += hull_[i].min * steps[i];
      count_ += (hull_[i].size() - 1) * steps[i];
    }
  }

  std::uint64_t offset() const {
    return tensor_.file->header.size + tensor_.entry->offset +
           (is_packed() ? first_ / 2 : first_ * leaf_.dtype.size);
  }
  std::uint64_t size() const {
    return is_packed() ? (first_ % 2 + count_ + 1) / 2 : count_ * leaf_.dtype.size;
  }
  ObjectPtr file() const { return tensor_.file->object.get(); }

  void read_now() const {
    const bool is_run = !is_packed() && targets_.size() == 1 &&
                        std::cmp_equal(arrays::checked_product(box_shape(hull_)), count_);
    const std::optional<Buffer> in_place = is_run ? targets_[0].run(hull_) : std::nullopt;
    if (!in_place) return deliver([&] { return file()->read(offset(), size()); });
    naming([&] { file()->read_into(offset(), {in_place->data(), in_place->size()}); });
  }

  void deliver(const std::function<Buffer()>& read) const {
    Buffer bytes;
    naming([&] { bytes = read(); });
    if (is_packed()) bytes = unpack(bytes, first_ % 2, count_);
    const Block block = dense_block(hull_, leaf_.shape, leaf_.dtype, bytes);
    for (const Block& target : targets_) block.copy_to(target);
  }

 private:
  bool is_packed() const { return tensor_.entry->is_packed(); }

  void naming(const std::function<void()>& read) const {
    try {
      read();
    } catch (const Error& error) {
      throw_error(error.kind(), fmt::format("cannot restore {} from {}: {}", leaf_.name,
                                            tensor_.file->name, error.what()));
    }
  }

  const Located& tensor_;
  const ArrayLeaf& leaf_;
  std::vector<Block> targets_;
  Box hull_;
  std::uint64_t first_ = 0;
  std::uint64_t count_ = 1;
};

// `names` are in the order of the tensors.
Leaves flat_leaves(const std::vector<std::string>& names, const std::vector<Located>& tensors,
                   bool is_remote) {
  Leaves leaves{{{"type", "dict"}, {"flat", true}, {"keys", names}, {"children", Json::array()}},
                {}};
  const WeightFile* last = nullptr;
  for (std::size_t i = 0; i < names.size(); ++i) {
    leaves.tree["children"].push_back({{"type", "array"}, {"number", i}});
    ArrayLeaf& leaf = leaves.arrays.emplace_back();
    leaf.name = fmt::format("the tensor {}", quote(names[i], 400));
    const auto& [file, entry] = tensors[i];
    if (!file) continue;
    leaf.dtype = arrays::DataType::of(entry->dtype);
    leaf.shape = entry->shape;
    leaf.chunk_shape =
        slabs_of(leaf.shape, leaf.dtype.size, is_remote ? remote_slab_bytes : local_slab_bytes)
            .cell_shape;
    leaf.path = file->name;
    if (std::exchange(last, file.get()) != file.get())
      leaves.metadata.update(file->header.metadata);
  }
  return leaves;
}

class TensorReader : public Reader {
 public:
  TensorReader(Leaves leaves, std::vector<Located> tensors, bool is_remote)
      : Reader(std::move(leaves)), tensors_(std::move(tensors)), is_remote_(is_remote) {}

 private:
  void fill(const std::vector<Region>& regions,
            const std::vector<arrays::NdArray>& results) const override {
    const auto grid_of = [&](std::size_t array) {
      const ArrayLeaf& leaf = leaves().arrays[array];
      if (!tensors_[array].file) throw InvalidArgumentError(leaf.name + " has not been described");
      return std::vector<Grid>{{box_of_shape(leaf.shape), leaf.chunk_shape}};
    };
    const std::vector<TouchedCell> slabs = cells_touched(regions, grid_of);
    const auto plan = [&](const TouchedCell& slab) {
      std::vector<Block> targets;
      for (const std::size_t number : slab.regions)
        targets.push_back({regions[number].box, results[number]});
      return SlabRead(tensors_[slab.array], leaves().arrays[slab.array],
                      grid_of(slab.array)[0].cell_box(slab.cell), std::move(targets));
    };
    if (!is_remote_) {
      // More threads than cores, so that a cold disk is kept busy.
      return awaiting_for(slabs.size(), std::max(4, core_count()),
                          [&](std::size_t i) { plan(slabs[i]).read_now(); });
    }
    RequestWindow window;
    window.run(slabs.size(), core_count(), nullptr, [&](std::size_t i) {
      const auto read = std::make_shared<SlabRead>(plan(slabs[i]));
      window.ask(
          read->size(), [read] { return read->file()->start_read(read->offset(), read->size()); },
          [read](const Future<Buffer>& bytes) { read->deliver([&] { return bytes.get(); }); });
    });
  }

  std::vector<Located> tensors_;
  bool is_remote_;
};

// It knows only the tensors' names.
class IndexReader final : public TensorReader {
 public:
  IndexReader(Location index, Generation generation, std::vector<std::string> names,
              std::vector<std::string> files)
      : TensorReader(flat_leaves(names, std::vector<Located>(names.size()), false),
                     std::vector<Located>(names.size()), false),
        index_(std::move(index)),
        generation_(std::move(generation)),
        names_(std::move(names)),
        files_(std::move(files)) {}

  ReaderPtr describing(const std::vector<std::size_t>& arrays) const override {
    std::map<std::string, std::vector<std::size_t>> by_file;
    for (const std::size_t number : arrays) by_file[files_.at(number)].push_back(number);
    const std::vector<std::pair<std::string, std::vector<std::size_t>>> wanted(by_file.begin(),
                                                                               by_file.end());
    std::vector<Located> tensors(names_.size());
    const bool is_remote = index_.store->is_remote();
    try {
      awaiting_for(wanted.size(), is_remote ? 32 : core_count(),
                   [&](std::size_t i) { locate(wanted[i].first, wanted[i].second, tensors); });
    } catch (const NotFoundError&) {
      check_index();
      throw;
    }
    check_index();
    Leaves leaves = flat_leaves(names_, tensors, is_remote);
    return std::make_shared<TensorReader>(std::move(leaves), std::move(tensors), is_remote);
  }

 private:
  // A save removes the index before it replaces any file.
  void check_index() const {
    if (generation_of(open_whole(index_).get()) != generation_) refuse_replaced(index_);
  }

  void locate(const std::string& name, const std::vector<std::size_t>& numbers,
              std::vector<Located>& tensors) const {
    const Location location{index_.store, folder_of(index_.key) + name};
    const ObjectPtr opened = open_start(location);
    if (!opened)
      throw NotFoundError(
          fmt::format("{} is missing, and its index lists it", location.describe()));
    const auto file = std::make_shared<WeightFile>(location, opened);
    std::map<std::string_view, const TensorEntry*> entries;
    for (const TensorEntry& entry : file->header.tensors) entries[entry.name] = &entry;
    for (const std::size_t number : numbers) {
      tensors[number] = {file, entries[names_[number]]};
      if (tensors[number].entry != nullptr) continue;
      throw CorruptDataError(fmt::format("{} has no tensor {}, though {} says so", file->name,
                                         quote(names_[number], 400), index_.describe()));
    }
  }

  Location index_;
  Generation generation_;
  std::vector<std::string> names_;
  std::vector<std::string> files_;
};

bool exists(const Location& file) try {
  return open_start(file) != nullptr;
} catch (const PermissionDeniedError&) {
  // A bucket refuses a missing key to a reader who may not list it.
  if (!file.store->is_remote()) throw;
  return false;
}

// Null if there is none, or if the model has been saved again as `lone`, which leaves the index.
ReaderPtr open_index(const Location& location, const std::optional<Location>& lone = {}) {
  const ObjectPtr index = open_whole(location);
  if (!index) return nullptr;
  std::vector<std::string> names;
  std::vector<std::string> files;
  for (const auto& [name, file] : parse_index(*index, location.describe())) {
    names.push_back(name);
    files.push_back(file);
  }
  if (lone && std::ranges::count(files, lone_name) == 0 && exists(*lone)) return nullptr;
  return std::make_shared<IndexReader>(location, index->generation(), std::move(names),
                                       std::move(files));
}

ReaderPtr open_file(const Location& location) {
  if (names_index(location.key)) return open_index(location);
  const ObjectPtr opened = open_start(location);
  if (!opened) return nullptr;
  if (!names_file(location.key) &&
      !begins_header(opened->read(0, std::min<std::uint64_t>(opened->size(), 10)).view(),
                     opened->size())) {
    return nullptr;
  }
  const auto file = std::make_shared<WeightFile>(location, opened);
  std::vector<std::string> names;
  std::vector<Located> tensors;
  for (const TensorEntry& entry : file->header.tensors) {
    names.push_back(entry.name);
    tensors.push_back({file, &entry});
  }
  Leaves leaves = flat_leaves(names, tensors, location.store->is_remote());
  leaves.metadata = file->header.metadata;
  return std::make_shared<TensorReader>(std::move(leaves), std::move(tensors),
                                        location.store->is_remote());
}

ReaderPtr open_safetensors(const KvStore& place) {
  if (!place.path.empty() && !place.path.ends_with('/')) {
    if (ReaderPtr reader = open_file({place.store, place.path})) return reader;
  }
  const KvStore folder = place.subfolder("");
  const Location lone{folder.store, folder.path + lone_name};
  if (ReaderPtr reader = open_index({folder.store, folder.path + index_name}, lone)) return reader;
  if (ReaderPtr reader = open_file(lone)) return reader;
  std::vector<std::string> names = list_weights(folder);
  if (std::ranges::any_of(names, names_index)) std::erase_if(names, names_file);
  // One file of several is no model, and is what a killed save may leave.
  if (names.size() != 1 || count_in_name(names[0]) > 1) return nullptr;
  return open_file({folder.store, folder.path + names[0]});
}

const RegisteredFormat safetensors_format("safetensors", open_safetensors);

}  // namespace
}  // namespace einkorn::checkpoint::safetensors
