#include "einkorn/checkpoint/zarr_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "einkorn/array/data/strided_copy.h"
#include "einkorn/base/threads.h"
#include "einkorn/checkpoint/differences.h"
#include "einkorn/checkpoint/division.h"
#include "einkorn/codec/checksum.h"
#include "einkorn/store/request_window.h"
#include "einkorn/store/waiting.h"

namespace einkorn::checkpoint {
namespace {

// A piece is summed while it is still in the core's cache.
constexpr std::size_t piece_bytes = std::size_t{256} << 10;

void read_checked(const Object* object, std::span<std::uint8_t> out) {
  if (object == nullptr) throw NotFoundError("it is missing");
  if (object->size() != out.size() + checksum_bytes) {
    throw CorruptDataError(fmt::format("it has {} bytes, not the {} expected", object->size(),
                                       out.size() + checksum_bytes));
  }
  std::uint32_t sum = 0;
  for (std::size_t at = 0; at < out.size(); at += piece_bytes) {
    const auto piece = out.subspan(at, std::min(piece_bytes, out.size() - at));
    object->read_into(at, piece);
    sum = crc32c({reinterpret_cast<const char*>(piece.data()), piece.size()}, sum);
  }
  std::uint32_t stored = 0;
  object->read_into(out.size(), {reinterpret_cast<std::uint8_t*>(&stored), checksum_bytes});
  if (sum != stored) throw CorruptDataError("it fails its checksum");
}

class RegionReader {
 public:
  RegionReader(const KvStore& folder, const Manifest& manifest, const std::vector<Region>& regions,
               const std::vector<arrays::NdArray>& results)
      : data_(folder.subfolder(manifest.data_folder)), regions_(regions), results_(results) {
    std::map<std::pair<std::size_t, Indices>, std::size_t> numbers;
    for (std::size_t i = 0; i < regions.size(); ++i) {
      const ArrayEntry& entry = manifest.arrays[regions[i].array];
      for_each_cell(regions[i].box, entry.chunk_shape, [&](const Indices& cell) {
        const auto [at, is_new] = numbers.try_emplace({regions[i].array, cell}, chunks_.size());
        if (is_new) chunks_.push_back({&entry, cell, {}});
        chunks_[at->second].regions.push_back(i);
      });
    }
  }

  void read() const { data_.store->is_remote() ? read_remote() : read_local(); }

 private:
  struct Chunk {
    const ArrayEntry* entry;
    Indices cell;
    std::vector<std::size_t> regions;
  };

  std::string key_of(const Chunk& chunk) const {
    return data_.path + chunk.entry->chunk_key(chunk.cell);
  }

  void read_local() const {
    // More threads than cores, so that a cold disk is kept busy.
    awaiting_for(chunks_.size(), std::max(4, core_count()), [&](std::size_t i) {
      deliver(chunks_[i], [&] { return data_.store->open(key_of(chunks_[i])); });
    });
  }

  void read_remote() const {
    RequestWindow window;
    window.run(chunks_.size(), core_count(), nullptr, [&](std::size_t i) {
      const Chunk* chunk = &chunks_[i];
      const std::uint64_t size = chunk->entry->chunk_bytes() + checksum_bytes;
      window.ask(
          size,
          [this, chunk, size] {
            return data_.store->start_open(key_of(*chunk), {ReadHint::Part::whole, size, 0, size});
          },
          [this, chunk](const Future<ObjectPtr>& opened) {
            deliver(*chunk, [&] { return opened.get(); });
          });
    });
  }

  void deliver(const Chunk& chunk, const std::function<ObjectPtr()>& open) const {
    try {
      copy_out(chunk, open().get());
    } catch (const Error& error) {
      throw_error(error.kind(),
                  fmt::format("cannot restore {} from the chunk {}: {}", chunk.entry->leaf,
                              data_.store->describe(key_of(chunk)), error.what()));
    }
  }

  void copy_out(const Chunk& chunk, const Object* object) const {
    const ArrayEntry& entry = *chunk.entry;
    const std::size_t size = entry.dtype.size;
    const Box box = entry.chunk_box(chunk.cell);
    const Indices strides = arrays::dense_strides(entry.chunk_shape, size);
    Buffer block;
    for (const std::size_t number : chunk.regions) {
      const arrays::NdArray& result = results_[number];
      const Box part = intersection(box, regions_[number].box);
      const Indices shape = box_shape(part);
      const Index offset = offset_within(regions_[number].box, result.strides, part);
      if (block.empty()) {
        const bool in_place = shape == entry.chunk_shape && is_one_run(shape, result.strides, size);
        block = in_place ? result.buffer.slice(offset, entry.chunk_bytes())
                         : Buffer::allocate(entry.chunk_bytes());
        read_checked(object, {block.data(), block.size()});
        if (in_place) continue;
      }
      arrays::StridedCopy(shape, strides, result.strides, size)
          .run(block.data() + offset_within(box, strides, part), result.data() + offset);
    }
  }

  KvStore data_;
  const std::vector<Region>& regions_;
  const std::vector<arrays::NdArray>& results_;
  std::vector<Chunk> chunks_;
};

Leaves leaves_of(const KvStore& folder, const Manifest& manifest, Json own_values) {
  Leaves leaves{manifest.tree, {}, manifest.hosts, manifest.differing, std::move(own_values)};
  for (const ArrayEntry& entry : manifest.arrays) {
    leaves.arrays.push_back({entry.leaf, entry.dtype, entry.shape, entry.chunk_shape,
                             folder.describe(manifest.data_folder + entry.folder()), entry.owner});
  }
  return leaves;
}

class ZarrReader final : public Reader {
 public:
  ZarrReader(KvStore folder, Manifest manifest, Json own_values)
      : Reader(leaves_of(folder, manifest, std::move(own_values))),
        folder_(std::move(folder)),
        manifest_(std::move(manifest)) {}

  std::vector<Json> read_states(const std::vector<int>& hosts) const override {
    std::vector<Json> states(hosts.size());
    awaiting_for(hosts.size(), 32,
                 [&](std::size_t i) { states[i] = std::move(read_receipt(hosts[i])["states"]); });
    return states;
  }

  ReaderPtr of_host(int host) const override {
    if (host == 0 || manifest_.differing.empty()) return shared_from_this();
    Manifest own = manifest_;
    Json values = apply_differences(read_receipt(host)["own"], host, own);
    return std::make_shared<ZarrReader>(folder_, std::move(own), std::move(values));
  }

 private:
  void fill(const std::vector<Region>& regions,
            const std::vector<arrays::NdArray>& results) const override {
    RegionReader(folder_, manifest_, regions, results).read();
  }

  Json read_receipt(int host) const {
    const std::string key = manifest_.data_folder + receipt_key(host);
    Json receipt = read_sealed(folder_, key);
    if (receipt.is_null()) throw NotFoundError(fmt::format("{} is missing", folder_.describe(key)));
    return receipt;
  }

  KvStore folder_;
  Manifest manifest_;
};

ReaderPtr open_zarr_reader(const KvStore& place) {
  const KvStore folder = place.subfolder("");
  std::optional<Manifest> manifest = Manifest::find(folder);
  return manifest ? make_zarr_reader(folder, std::move(*manifest)) : nullptr;
}

const RegisteredFormat zarr_format("zarr", open_zarr_reader);

}  // namespace

ReaderPtr make_zarr_reader(KvStore folder, Manifest manifest) {
  return std::make_shared<ZarrReader>(std::move(folder), std::move(manifest), Json::object());
}

}  // namespace einkorn::checkpoint
