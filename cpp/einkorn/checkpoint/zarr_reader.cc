#include "einkorn/checkpoint/zarr_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/threads.h"
#include "einkorn/checkpoint/differences.h"
#include "einkorn/store/request_window.h"
#include "einkorn/store/waiting.h"

namespace einkorn::checkpoint {
namespace {

class RegionReader {
 public:
  RegionReader(const KvStore& folder, const Manifest& manifest, const std::vector<Region>& regions,
               const std::vector<arrays::NdArray>& results)
      : data_(folder.subfolder(manifest.data_folder)),
        entries_(manifest.arrays),
        regions_(regions),
        results_(results) {
    chunks_ = cells_touched(regions, [&](std::size_t array) {
      std::vector<Grid> grids;
      for (const Piece& piece : entries_[array].pieces) grids.push_back(piece.chunks);
      return grids;
    });
  }

  void read() const { data_.store->is_remote() ? read_remote() : read_local(); }

 private:
  std::string key_of(const TouchedCell& chunk) const {
    return data_.path + entries_[chunk.array].chunk_key(chunk.grid, chunk.cell);
  }

  ChunkFile file_of(const TouchedCell& chunk) const {
    const ArrayEntry& entry = entries_[chunk.array];
    return {entry.pieces[chunk.grid], chunk.cell, entry.dtype};
  }

  ChunkFile::Span span_of(const TouchedCell& chunk, const ChunkFile& file) const {
    ChunkFile::Span span{most_strips, 0};
    for (const std::size_t number : chunk.regions) {
      const ChunkFile::Span own = file.strips_in(regions_[number].box);
      span = {std::min(span.first, own.first), std::max(span.last, own.last)};
    }
    return span;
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
      const TouchedCell* chunk = &chunks_[i];
      const ChunkFile file = file_of(*chunk);
      const ReadHint hint = file.hint(span_of(*chunk, file));
      window.ask(
          hint.size, [this, chunk, hint] { return data_.store->start_open(key_of(*chunk), hint); },
          [this, chunk](const Future<ObjectPtr>& opened) {
            deliver(*chunk, [&] { return opened.get(); });
          });
    });
  }

  void deliver(const TouchedCell& chunk, const std::function<ObjectPtr()>& open) const {
    std::vector<Block> targets;
    for (const std::size_t number : chunk.regions)
      targets.push_back({regions_[number].box, results_[number]});
    const ChunkFile file = file_of(chunk);
    try {
      const ObjectPtr object = open();
      if (!object) throw NotFoundError("it is missing");
      file.decode(*object, span_of(chunk, file), targets);
    } catch (const Error& error) {
      throw_error(error.kind(),
                  fmt::format("cannot restore {} from the chunk {}: {}", entries_[chunk.array].leaf,
                              data_.store->describe(key_of(chunk)), error.what()));
    }
  }

  KvStore data_;
  const std::vector<ArrayEntry>& entries_;
  const std::vector<Region>& regions_;
  const std::vector<arrays::NdArray>& results_;
  std::vector<TouchedCell> chunks_;
};

Leaves leaves_of(const KvStore& folder, const Manifest& manifest, Json own_values) {
  Leaves leaves{manifest.tree,    {}, manifest.hosts, manifest.differing, std::move(own_values),
                manifest.metadata};
  for (const ArrayEntry& entry : manifest.arrays) {
    ArrayLeaf leaf{entry.leaf, entry.dtype, entry.shape, entry.pieces[0].chunks.cell_shape,
                   "",         entry.owner};
    for (std::size_t i = 0; i < entry.pieces.size(); ++i) {
      const Grid& chunks = entry.pieces[i].chunks;
      PieceInfo piece{{},
                      box_shape(chunks.whole),
                      chunks.cell_shape,
                      folder.describe(manifest.data_folder + entry.folder(i))};
      for (const arrays::Interval side : chunks.whole) piece.origin.push_back(side.min);
      entry.pieces.size() == 1 ? void(leaf.path = piece.path)
                               : leaf.pieces.push_back(std::move(piece));
    }
    leaves.arrays.push_back(std::move(leaf));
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
