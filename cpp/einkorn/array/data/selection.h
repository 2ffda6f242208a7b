// Pairs of an array's coordinates and places in memory: what a read or a write has to move.
//
// A selection is a product of independent axes, so that it splits over a grid of chunks axis by
// axis, at a cost that does not depend on the array's size.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "einkorn/array/data/nd_array.h"
#include "einkorn/index/transform.h"

namespace einkorn::arrays {

// Elements in memory that stand for a box of an array.
struct BlockView {
  std::uint8_t* data;  // The element at `origin`.
  std::span<const Index> origin;
  std::span<const Index> strides;
};

class Selection {
 public:
  // The transform's domain is finite and not empty, and the memory has `strides` over it. Throws
  // if an index array holds a value outside its range.
  Selection(const IndexTransform& transform, std::span<const Index> strides);

  Box bounds() const;
  // How many rows its index arrays have.
  Index listed_points() const;
  // True only if it has every point of `box`, in which it lies.
  bool covers(const Box& box) const;
  // Whether it is all of `box`, and its memory has these strides there.
  bool is_block(const Box& box, std::span<const Index> strides) const;
  // True only if it has every point of `other`.
  bool hides(const Selection& other) const;
  // False only if no point lies in the box.
  bool may_meet(const Box& box) const;
  // Nothing if no point lies in the box.
  std::optional<Selection> within(const Box& box) const;

  void copy_from(const BlockView& block, const NdArray& memory, bool streaming = false) const;
  void copy_to(const BlockView& block, const NdArray& memory) const;

  // The same points, with an input dimension for each axis.
  IndexTransform transform() const;
  // The selected part of `memory` over the domain of transform(), if it can be had by strides.
  std::optional<NdArray> view_of(const NdArray& memory) const;
  // Otherwise these move it from and to such an array.
  NdArray gather(const NdArray& memory) const;
  void scatter(const NdArray& gathered, const NdArray& memory) const;

 private:
  friend class Partition;

  // Points that index arrays pick: each row is a memory offset and a coordinate for each of `dims`.
  struct PointList {
    std::size_t width() const { return dims.size() + 1; }
    const Index* row(Index number) const { return rows.data() + number * width(); }

    Dims dims;
    Indices rows;
  };

  struct Axis {
    Index count = 1;
    // Evenly spaced points. Without `dim`, the axis repeats the same points of the array.
    std::optional<std::size_t> dim = std::nullopt;
    Index start = 0;
    Index step = 1;
    Index stride = 0;
    // Or else rows of a list, from row `start` on.
    std::shared_ptr<const PointList> points = nullptr;
  };

  Selection() = default;
  void add_listed_axes(const IndexTransform& transform, std::span<const Index> strides,
                       std::vector<bool>& input_done);
  // Keeps `count` of an evenly spaced axis's points, from its point `first` on.
  void narrow(Axis& axis, Index first, Index count);
  // The same memory, paired with positions along the axes in place of coordinates.
  Selection by_position() const;
  template <bool ToMemory>
  void copy(const BlockView& block, const NdArray& memory, bool streaming) const;

  std::size_t rank_ = 0;
  Index offset_ = 0;
  std::vector<Axis> axes_;
};

// A selection split over a regular grid, into the cells that it touches. Any thread may read one.
class Partition {
 public:
  // All three must outlive it.
  Partition(const Selection& selection, std::span<const Index> origin,
            std::span<const Index> cell_shape);

  // At most 2**63 - 1.
  std::size_t size() const { return size_; }
  // Also sets `cell` to the piece's place in the grid.
  Selection piece(std::size_t number, Indices& cell) const;

 private:
  struct Split {
    Index count = 1;
    // For a list: its rows sorted by cell, and where each cell's begin.
    std::shared_ptr<const Selection::PointList> points = nullptr;
    Indices starts = {};
  };

  Index cell_at(std::size_t dim, Index coordinate) const {
    return floor_divide(coordinate - origin_[dim], cell_shape_[dim]);
  }
  Split split_list(const Selection::Axis& axis) const;

  const Selection& selection_;
  std::span<const Index> origin_;
  std::span<const Index> cell_shape_;
  std::vector<Split> splits_;
  std::size_t size_ = 1;
};

}  // namespace einkorn::arrays
