#include "einkorn/array/data/selection.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "einkorn/array/data/strided_copy.h"
#include "einkorn/base/error.h"

namespace einkorn::arrays {
namespace {

constexpr Index max_listed_points = Index{1} << 31;

bool depends_on(const OutputMap& map, std::size_t input) {
  return map.dim == input || (map.array && map.array->shape[input] != 1);
}

// The input and output dimensions that are tied to `seed` through the outputs' maps.
void find_connected(const IndexTransform& transform, std::size_t seed, Dims& inputs,
                    Dims& outputs) {
  inputs = {seed};
  for (std::size_t next = 0; next < inputs.size(); ++next) {
    for (std::size_t out = 0; out < transform.outputs.size(); ++out) {
      const OutputMap& map = transform.outputs[out];
      if (!depends_on(map, inputs[next]) || std::ranges::count(outputs, out) > 0) {
        continue;
      }
      outputs.push_back(out);
      for (std::size_t in = 0; in < transform.rank(); ++in) {
        if (depends_on(map, in) && std::ranges::count(inputs, in) == 0) {
          inputs.push_back(in);
        }
      }
    }
  }
  std::sort(inputs.begin(), inputs.end());
}

// Fills a column of rows, one for each point of `shape` in C order, with what `value` makes of the
// sum of the point's coordinates times `steps`.
template <typename Value>
void fill_column(Index* column, std::size_t width, const Indices& shape, const Indices& steps,
                 Value value) {
  const std::span outer = std::span(shape).first(shape.size() - 1);
  const Index count = shape.back();
  const Index step = steps.back();
  Indices position(outer.size());
  do {
    const Index first =
        std::inner_product(position.begin(), position.end(), steps.begin(), Index{0});
    for (Index i = 0; i < count; ++i, column += width) *column = value(first + i * step);
  } while (next_point(position, outer));
}

// Numbers the cells that rows lie in, so that C order is kept. There are not many more numbers than
// rows.
struct CellNumbers {
  std::vector<std::uint32_t> of_row;
  std::uint32_t count = 0;
};

// `cell_of` takes a column and a coordinate.
template <typename CellOf>
CellNumbers number_cells(const Index* rows, Index count, std::size_t width, CellOf cell_of) {
  std::vector<std::uint32_t> numbers(count);
  Index span = 1;
  for (std::size_t k = 1; k < width && span <= count; ++k) {
    Interval range{rows[k], rows[k]};
    for (Index i = 0; i < count; ++i) {
      range = {std::min(range.min, rows[i * width + k]), std::max(range.max, rows[i * width + k])};
    }
    const Index first = cell_of(k, range.min);
    const Index cells = std::min(cell_of(k, range.max) - first, count) + 1;
    if (cells == 1 || (span *= cells) > count) continue;
    // Looking a coordinate up is quicker than dividing it.
    std::vector<std::uint32_t> table(range.size() <= count ? range.size() : 0);
    for (Index i = 0; i < std::ssize(table); ++i) table[i] = cell_of(k, range.min + i) - first;
    for (Index i = 0; i < count; ++i) {
      const Index at = rows[i * width + k];
      numbers[i] =
          numbers[i] * cells + (table.empty() ? cell_of(k, at) - first : table[at - range.min]);
    }
  }
  if (span <= count) return {std::move(numbers), static_cast<std::uint32_t>(span)};
  Indices cells(count * width);
  for (Index i = 0; i < count; ++i) {
    for (std::size_t k = 1; k < width; ++k) cells[i * width + k] = cell_of(k, rows[i * width + k]);
  }
  const auto precedes = [&](Index a, Index b) {
    return std::ranges::lexicographical_compare(std::span(&cells[a * width], width),
                                                std::span(&cells[b * width], width));
  };
  Indices order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, precedes);
  std::uint32_t last = 0;
  for (Index i = 0; i < count; ++i)
    numbers[order[i]] = last += i > 0 && precedes(order[i - 1], order[i]) ? 1 : 0;
  return {std::move(numbers), last + 1};
}

}  // namespace

Selection::Selection(const IndexTransform& transform, std::span<const Index> strides)
    : rank_(transform.outputs.size()) {
  axes_.reserve(std::max(rank_, transform.rank()));
  std::vector<bool> input_done(transform.rank());
  add_listed_axes(transform, strides, input_done);
  for (std::size_t in = 0; in < transform.rank(); ++in) {
    const Interval bounds = transform.domain[in].bounds;
    if (input_done[in]) continue;
    Axis axis{.count = bounds.size(), .stride = strides[in]};
    for (std::size_t out = 0; out < rank_; ++out) {
      const OutputMap& map = transform.outputs[out];
      if (map.dim != in) continue;
      axis.dim = out;
      axis.start = checked_affine(map.offset, map.stride, bounds.min);
      axis.step = axis.count > 1 ? map.stride : 1;
    }
    // Points then always rise.
    if (axis.step < 0) {
      narrow(axis, axis.count - 1, axis.count);
      axis.step = -axis.step;
      axis.stride = -axis.stride;
    }
    if (axis.dim || axis.count > 1) axes_.push_back(std::move(axis));
  }
  for (std::size_t out = 0; out < rank_; ++out) {
    const OutputMap& map = transform.outputs[out];
    if (map.is_constant()) axes_.push_back({.dim = out, .start = map.offset});
    if (map.array && map.array->values.size() == 1) {
      axes_.push_back(
          {.dim = out, .start = look_up(map, transform.domain, origin_of(transform.domain))});
    }
  }
}

void Selection::add_listed_axes(const IndexTransform& transform, std::span<const Index> strides,
                                std::vector<bool>& input_done) {
  for (std::size_t seed = 0; seed < transform.rank(); ++seed) {
    int users = 0;
    for (const OutputMap& map : transform.outputs) {
      if (depends_on(map, seed)) users += map.array ? 2 : 1;
    }
    if (input_done[seed] || users < 2) continue;
    auto points = std::make_shared<PointList>();
    Dims inputs;
    find_connected(transform, seed, inputs, points->dims);
    Indices shape;
    for (const std::size_t in : inputs) {
      shape.push_back(transform.domain[in].bounds.size());
      input_done[in] = true;
    }
    const Index count = checked_product(shape);
    if (count > max_listed_points) {
      throw LimitExceededError(fmt::format(
          "the index picks {} separate points, and the limit is {}", count, max_listed_points));
    }
    const std::size_t width = points->width();
    points->rows.resize(count * width);
    Indices steps;
    for (const std::size_t in : inputs) steps.push_back(strides[in]);
    fill_column(points->rows.data(), width, shape, steps, std::identity());
    for (std::size_t k = 1; k < width; ++k) {
      const OutputMap& map = transform.outputs[points->dims[k - 1]];
      // This checks the values, and that none overflows below.
      const Box checked = IndexTransform{transform.domain, {map}}.output_box();
      if (!checked[0].finite())
        throw OutOfRangeError("an index array leads past the range of indices");
      const Indices own = map.array ? dense_strides(map.array->shape, 1) : Indices();
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        steps[i] = !depends_on(map, inputs[i]) ? 0 : map.array ? own[inputs[i]] : 1;
      }
      const Index* values = map.array ? map.array->values.data() : nullptr;
      const Index least = map.dim ? transform.domain[*map.dim].bounds.min : 0;
      fill_column(&points->rows[k], width, shape, steps,
                  [values, least, offset = map.offset, stride = map.stride](Index at) {
                    return offset + stride * (values != nullptr ? values[at] : least + at);
                  });
    }
    axes_.push_back({.count = count, .points = std::move(points)});
  }
}

void Selection::narrow(Axis& axis, Index first, Index count) {
  offset_ += first * axis.stride;
  axis.start += first * axis.step;
  axis.count = count;
}

Box Selection::bounds() const {
  Box box(rank_, Interval{0, -1});
  for (const Axis& axis : axes_) {
    if (axis.dim) box[*axis.dim] = {axis.start, axis.start + (axis.count - 1) * axis.step};
    for (Index i = 0; axis.points && i < axis.count; ++i) {
      const Index* coordinate = axis.points->row(axis.start + i) + 1;
      for (const std::size_t dim : axis.points->dims) {
        box[dim] = box[dim].hull({*coordinate, *coordinate});
        ++coordinate;
      }
    }
  }
  return box;
}

Index Selection::listed_points() const {
  Index count = 0;
  for (const Axis& axis : axes_) count += axis.points ? axis.count : 0;
  return count;
}

bool Selection::covers(const Box& box) const {
  return std::ranges::all_of(axes_, [&](const Axis& axis) {
    return !axis.points && (!axis.dim || axis.count == box[*axis.dim].size());
  });
}

bool Selection::is_block(const Box& box, std::span<const Index> strides) const {
  return covers(box) && std::ranges::all_of(axes_, [&](const Axis& axis) {
           return axis.dim && (axis.count == 1 || axis.stride == strides[*axis.dim]);
         });
}

bool Selection::hides(const Selection& other) const {
  const Box ours = bounds();
  const Box theirs = other.bounds();
  return covers(ours) && std::equal(ours.begin(), ours.end(), theirs.begin(),
                                    [](Interval a, Interval b) { return a.contains(b); });
}

bool Selection::may_meet(const Box& box) const {
  return std::ranges::all_of(axes_, [&](const Axis& axis) {
    return !axis.dim || (axis.start <= box[*axis.dim].max &&
                         axis.start + (axis.count - 1) * axis.step >= box[*axis.dim].min);
  });
}

std::optional<Selection> Selection::within(const Box& box) const {
  Selection part = *this;
  for (Axis& axis : part.axes_) {
    if (axis.dim) {
      const Interval kept =
          box[*axis.dim].preimage(axis.start, axis.step).intersect({0, axis.count - 1});
      if (kept.empty()) return std::nullopt;
      part.narrow(axis, kept.min, kept.size());
    } else if (axis.points) {
      auto kept = std::make_shared<PointList>(PointList{axis.points->dims, {}});
      for (Index i = 0; i < axis.count; ++i) {
        const Index* row = axis.points->row(axis.start + i);
        bool inside = true;
        for (std::size_t k = 0; k < kept->dims.size(); ++k) {
          inside = inside && box[kept->dims[k]].contains(row[k + 1]);
        }
        if (inside) kept->rows.insert(kept->rows.end(), row, row + kept->width());
      }
      if (kept->rows.empty()) return std::nullopt;
      axis = {.count = static_cast<Index>(kept->rows.size() / kept->width()), .points = kept};
    }
  }
  return part;
}

template <bool ToMemory>
void Selection::copy(const BlockView& block, const NdArray& memory, bool streaming) const {
  StridedCopy inner(memory.dtype.size, streaming);
  std::uint8_t* block_data = block.data;
  std::vector<const Axis*> lists;
  for (const Axis& axis : axes_) {
    if (axis.points) {
      lists.push_back(&axis);
      continue;
    }
    const Index block_stride = axis.dim ? block.strides[*axis.dim] : 0;
    if (axis.dim) block_data += (axis.start - block.origin[*axis.dim]) * block_stride;
    if (axis.count == 1) continue;
    const Index block_step = axis.step * block_stride;
    inner.add(axis.count, ToMemory ? block_step : axis.stride, ToMemory ? axis.stride : block_step);
  }
  inner.plan();
  std::vector<std::vector<Hop>> hops;
  for (const Axis* axis : lists) {
    const Dims& dims = axis->points->dims;
    std::vector<Hop>& list = hops.emplace_back(axis->count);
    for (Index i = 0; i < axis->count; ++i) {
      const Index* row = axis->points->row(axis->start + i);
      Index offset = 0;
      for (std::size_t k = 0; k < dims.size(); ++k) {
        offset += (row[k + 1] - block.origin[dims[k]]) * block.strides[dims[k]];
      }
      list[i] = ToMemory ? Hop{offset, row[0]} : Hop{row[0], offset};
    }
  }
  std::uint8_t* const memory_data = memory.data() + offset_;
  inner.run_at(hops, ToMemory ? block_data : memory_data, ToMemory ? memory_data : block_data);
}

void Selection::copy_from(const BlockView& block, const NdArray& memory, bool streaming) const {
  copy<true>(block, memory, streaming);
}

void Selection::copy_to(const BlockView& block, const NdArray& memory) const {
  copy<false>(block, memory, false);
}

IndexTransform Selection::transform() const {
  IndexTransform result{{}, std::vector<OutputMap>(rank_)};
  for (const Axis& axis : axes_) result.domain.push_back({{0, axis.count - 1}});
  for (std::size_t in = 0; in < axes_.size(); ++in) {
    const Axis& axis = axes_[in];
    if (axis.dim) result.outputs[*axis.dim] = OutputMap::of_dim(in, axis.start, axis.step);
    for (std::size_t k = 0; axis.points && k < axis.points->dims.size(); ++k) {
      IndexArray array{Indices(axes_.size(), 1), {}};
      array.shape[in] = axis.count;
      for (Index i = 0; i < axis.count; ++i) {
        array.values.push_back(axis.points->row(axis.start + i)[k + 1]);
      }
      result.outputs[axis.points->dims[k]].array = std::make_shared<IndexArray>(std::move(array));
    }
  }
  return result;
}

std::optional<NdArray> Selection::view_of(const NdArray& memory) const {
  Indices shape;
  Indices strides;
  for (const Axis& axis : axes_) {
    if (axis.points) return std::nullopt;
    shape.push_back(axis.count);
    strides.push_back(axis.stride);
  }
  return memory.view(offset_, std::move(shape), std::move(strides));
}

Selection Selection::by_position() const {
  Selection result;
  result.rank_ = axes_.size();
  result.offset_ = offset_;
  for (const Axis& axis : axes_) {
    const std::size_t dim = result.axes_.size();
    if (!axis.points) {
      result.axes_.push_back({.count = axis.count, .dim = dim, .stride = axis.stride});
      continue;
    }
    auto points = std::make_shared<PointList>(PointList{{dim}, {}});
    for (Index i = 0; i < axis.count; ++i) {
      points->rows.push_back(*axis.points->row(axis.start + i));
      points->rows.push_back(i);
    }
    result.axes_.push_back({.count = axis.count, .points = std::move(points)});
  }
  return result;
}

NdArray Selection::gather(const NdArray& memory) const {
  Indices shape;
  for (const Axis& axis : axes_) shape.push_back(axis.count);
  NdArray gathered = NdArray::allocate(memory.dtype, shape);
  by_position().copy_to({gathered.data(), Indices(shape.size()), gathered.strides}, memory);
  gathered.keep_text_of(memory);
  return gathered;
}

void Selection::scatter(const NdArray& gathered, const NdArray& memory) const {
  by_position().copy_from({gathered.data(), Indices(axes_.size()), gathered.strides}, memory);
  memory.keep_text_of(gathered);
}

Partition::Partition(const Selection& selection, std::span<const Index> origin,
                     std::span<const Index> cell_shape)
    : selection_(selection), origin_(origin), cell_shape_(cell_shape) {
  splits_.reserve(selection.axes_.size());
  for (const Selection::Axis& axis : selection.axes_) {
    Split split;
    if (axis.points) {
      split = split_list(axis);
    } else if (axis.dim) {
      // Points that are further apart than a cell is wide each have a cell of their own.
      const Index last = axis.start + (axis.count - 1) * axis.step;
      split.count = axis.step >= cell_shape[*axis.dim]
                        ? axis.count
                        : cell_at(*axis.dim, last) - cell_at(*axis.dim, axis.start) + 1;
    }
    if (__builtin_mul_overflow(size_, split.count, &size_) || size_ > INT64_MAX) size_ = INT64_MAX;
    splits_.push_back(std::move(split));
  }
}

Partition::Split Partition::split_list(const Selection::Axis& axis) const {
  const Selection::PointList& points = *axis.points;
  const std::size_t width = points.width();
  const Index* rows = points.row(axis.start);
  const CellNumbers numbers = number_cells(rows, axis.count, width, [&](std::size_t k, Index at) {
    return cell_at(points.dims[k - 1], at);
  });
  if (numbers.count == 1) return {1, axis.points, {axis.start, axis.start + axis.count}};
  Indices next(numbers.count + 1);
  for (const std::uint32_t number : numbers.of_row) ++next[number + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  Indices starts = next;
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
  // The rows of a cell keep their order, so that of two writes to one point the later wins.
  auto sorted = std::make_shared<Selection::PointList>(
      Selection::PointList{points.dims, Indices(axis.count * width)});
  for (const std::uint32_t number : numbers.of_row) {
    Index* to = &sorted->rows[next[number]++ * width];
    for (std::size_t k = 0; k < width; ++k) to[k] = *rows++;
  }
  const Index count = std::ssize(starts) - 1;
  return {count, std::move(sorted), std::move(starts)};
}

Selection Partition::piece(std::size_t number, Indices& cell) const {
  Selection piece = selection_;
  cell.resize(piece.rank_);
  for (std::size_t i = splits_.size(); i-- > 0;) {
    const Split& split = splits_[i];
    Selection::Axis& axis = piece.axes_[i];
    const auto part = static_cast<Index>(number % split.count);
    number /= split.count;
    if (split.points) {
      axis.points = split.points;
      axis.start = split.starts[part];
      axis.count = split.starts[part + 1] - axis.start;
      const Index* coordinate = axis.points->row(axis.start) + 1;
      for (const std::size_t dim : axis.points->dims) cell[dim] = cell_at(dim, *coordinate++);
    } else if (axis.dim) {
      const std::size_t dim = *axis.dim;
      const Index width = cell_shape_[dim];
      if (axis.step >= width) {
        piece.narrow(axis, part, 1);
      } else if (split.count > 1) {
        const Index begin = origin_[dim] + (cell_at(dim, axis.start) + part) * width - axis.start;
        const Index first = std::max<Index>(0, ceil_divide(begin, axis.step));
        piece.narrow(axis, first,
                     std::min(axis.count, ceil_divide(begin + width, axis.step)) - first);
      }
      cell[dim] = cell_at(dim, axis.start);
    }
  }
  return piece;
}

}  // namespace einkorn::arrays
