// Where each patch of an epoch lies. It is arithmetic on the patch's index, and needs no table.
//
// The space of origins is cut into columns that are thin enough for the cache, and each column into
// slabs and cells of one chunk's size. A path goes through every cell, and a sweep's patches are
// spread evenly along it from a random start, so origins are uniform. Several lanes follow the path
// far apart, and take turns. Within a slab, a lane takes turns between several strands.
//
// An epoch is several such sweeps, so that a long one does not stay in one corner for long.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace einkorn {

struct PatchSpace {
  struct Axis {
    std::int64_t size;
    std::int64_t patch;
    std::int64_t chunk;
    std::int64_t lead;  // Chunk n begins at n * chunk - lead.
  };

  std::vector<Axis> axes;
  // What is decoded for one position on those axes, in all arrays. 0 if nothing is.
  double point_bytes = 0;
};

// Immutable. Any thread may use one.
class PatchOrder {
 public:
  PatchOrder(PatchSpace space, std::int64_t count, std::uint32_t seed, std::size_t cache_bytes,
             std::optional<std::int64_t> sweeps);

  // The corner of patch `index`, counted from zero.
  std::vector<std::int64_t> origin(std::uint64_t epoch, std::int64_t index) const;

  // How many places take turns. 0 if origins are drawn independently, since locality gains nothing.
  std::int64_t places() const { return path_.lanes * path_.strands; }
  // In one sweep.
  double patches_per_chunk() const {
    return static_cast<double>(count_) / static_cast<double>(sweeps_) / chunks_;
  }
  double cached_chunks() const { return cached_chunks_; }
  // For saved states.
  std::string text() const;

 private:
  struct Path {
    std::int64_t lanes = 0;
    std::int64_t strands = 0;
    std::size_t column_axis = 0;          // Along which columns run.
    std::vector<std::int64_t> columns{};  // How many along each axis.
    double decodes = 0;                   // Expected, for each chunk.
  };

  std::vector<std::int64_t> origin_in_sweep(std::uint64_t sweep, std::int64_t index,
                                            std::int64_t count) const;
  std::int64_t cells(std::size_t axis) const;
  std::int64_t cell_begin(std::size_t axis, std::int64_t cell) const;
  Path fit_path(std::int64_t lanes, std::int64_t strands, std::size_t column_axis) const;
  Path choose_path() const;

  PatchSpace space_;
  std::int64_t count_;
  std::int64_t sweeps_ = 1;
  std::uint32_t seed_;
  double chunks_ = 1;
  double cached_chunks_ = 0;
  Path path_;
};

}  // namespace einkorn
