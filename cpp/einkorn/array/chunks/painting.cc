#include "einkorn/array/chunks/painting.h"

#include <algorithm>

namespace einkorn::arrays {
namespace {

void blend(const std::uint8_t* values, const std::uint8_t* mask, std::span<std::uint8_t> out) {
  for (std::size_t i = 0; i < out.size(); ++i) out[i] = mask[i] != 0 ? values[i] : out[i];
}

}  // namespace

void Painting::paint(const BlockLayout& layout, const Box& box, const Selection& piece,
                     const NdArray& source) {
  const Indices origin = origin_of(domain_of_box(box));
  piece.copy_to({values_.data(), origin, layout.strides}, source);
  const IndexTransform points = piece.transform();
  const NdArray set = NdArray::allocate(layout.dtype, {});
  std::fill_n(set.data(), layout.dtype.size, 0xff);
  Selection(points, Indices(points.rank())).copy_to({mask_.data(), origin, layout.strides}, set);
}

void Painting::lay_over(const BlockLayout& layout, const Box& box, const Selection& wanted,
                        const NdArray& out) const {
  const Indices origin = origin_of(domain_of_box(box));
  const NdArray seen = wanted.gather(out);
  const Selection points(wanted.transform(), seen.strides);
  const auto gather = [&](const std::vector<std::uint8_t>& block) {
    NdArray part = NdArray::allocate(seen.dtype, seen.shape);
    points.copy_from({const_cast<std::uint8_t*>(block.data()), origin, layout.strides}, part);
    return part;
  };
  blend(gather(values_).data(), gather(mask_).data(),
        {seen.data(), seen.count() * seen.dtype.size});
  wanted.scatter(seen, out);
}

void Painting::lay_over(const Buffer& block) const {
  blend(values_.data(), mask_.data(), {block.data(), block.size()});
}

}  // namespace einkorn::arrays
