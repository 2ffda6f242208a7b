#include "einkorn/sources/patches/tiling.h"

#include "einkorn/array/data/strided_copy.h"

namespace einkorn {

Tiling::Tiling(ChunkedArray array, std::vector<std::size_t> axes, const Indices& patch)
    : array_(std::move(array)), axes_(std::move(axes)), patch_shape_(array_.shape()) {
  for (std::size_t i = 0; i < axes_.size(); ++i) patch_shape_[axes_[i]] = patch[i];
  checked_bytes(array_.dtype(), patch_shape_);
}

double Tiling::point_bytes() const {
  Shape point = patch_shape_;
  for (const std::size_t axis : axes_) point[axis] = 1;
  return static_cast<double>(checked_bytes(array_.dtype(), point));
}

double Tiling::tile_bytes() const {
  double bytes = point_bytes();
  for (const std::size_t axis : axes_) {
    bytes *= static_cast<double>(std::min(array_.chunk_size(axis), array_.shape()[axis]));
  }
  return bytes;
}

double Tiling::tile_count() const {
  double count = 1;
  for (const std::size_t axis : axes_) count *= static_cast<double>(tiles_along(axis));
  return count;
}

std::int64_t Tiling::tiles_along(std::size_t axis) const {
  return array_.chunk_of(axis, array_.shape()[axis] - 1) + 1;
}

Tiling::Indices Tiling::spread(const Indices& origin) const {
  Indices begin(patch_shape_.rank());
  for (std::size_t i = 0; i < axes_.size(); ++i) begin[axes_[i]] = origin[i];
  return begin;
}

Tiling::Indices Tiling::tile_begin(std::int64_t tile) const {
  Indices begin(patch_shape_.rank());
  for (std::size_t i = axes_.size(); i-- > 0; tile /= tiles_along(axes_[i])) {
    begin[axes_[i]] = array_.chunk_begin(axes_[i], tile % tiles_along(axes_[i]));
  }
  return begin;
}

std::vector<std::int64_t> Tiling::tiles_of(const Indices& origin) const {
  std::vector<std::int64_t> tiles{0};
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    const std::size_t axis = axes_[i];
    const std::int64_t last = array_.chunk_of(axis, origin[i] + patch_shape_[axis] - 1);
    for (const std::int64_t outer : std::exchange(tiles, {})) {
      for (std::int64_t chunk = array_.chunk_of(axis, origin[i]); chunk <= last; ++chunk) {
        tiles.push_back(outer * tiles_along(axis) + chunk);
      }
    }
  }
  return tiles;
}

Tensor Tiling::read_tile(std::int64_t tile) const {
  const Indices begin = tile_begin(tile);
  Shape shape = patch_shape_;
  for (const std::size_t axis : axes_) {
    shape[axis] = array_.chunk_begin(axis, array_.chunk_of(axis, begin[axis]) + 1) - begin[axis];
  }
  Tensor values = Tensor::allocate(array_.dtype(), shape);
  array_.read(begin, values);
  return values;
}

void Tiling::copy(std::int64_t tile, const Tensor& values, const Indices& origin,
                  const Tensor& patch) const {
  const Indices from = tile_begin(tile);
  const Indices to = spread(origin);
  const std::size_t size = dtype_size(patch.dtype);
  const Indices from_strides = arrays::dense_strides({values.shape.begin(), from.size()}, size);
  const Indices to_strides = arrays::dense_strides({patch.shape.begin(), to.size()}, size);
  const std::uint8_t* source = values.buffer.data();
  std::uint8_t* target = patch.buffer.data();
  Indices shape(from.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t begin = std::max(from[axis], to[axis]);
    shape[axis] = std::min(from[axis] + values.shape[axis], to[axis] + patch.shape[axis]) - begin;
    source += (begin - from[axis]) * from_strides[axis];
    target += (begin - to[axis]) * to_strides[axis];
  }
  arrays::StridedCopy(shape, from_strides, to_strides, size).run(source, target);
}

void Tiling::read_patch(const Indices& origin, const Tensor& patch) const {
  array_.read(spread(origin), patch);
}

}  // namespace einkorn
