#include "einkorn/array/views/pyramid.h"

#include <algorithm>

#include "einkorn/array/core/array_copy.h"
#include "einkorn/array/core/staged_pieces.h"
#include "einkorn/array/views/reduction.h"
#include "einkorn/array/views/views.h"

namespace einkorn::arrays {
namespace {

// A block of the first level stays in the processor's cache from its decoding to its reduction.
constexpr double finest_block_bytes = 4 << 20;

// The boxes and the grids here are all in the first level's coordinates.
class Pyramid {
 public:
  Pyramid(const Array& source, std::span<const PyramidLevel> levels, const std::string& method,
          CopySteps& steps)
      : source_(source),
        levels_(levels),
        reduction_(reduction_named(method)),
        steps_(steps),
        whole_(box_of(source.domain())),
        element_(element_bytes(source.dtype())) {
    choose_grids();
  }

  bool writes_first() const { return levels_[0].array.driver != source_.driver; }

  bool fits() const {
    const double largest = *std::ranges::max_element(block_bytes_);
    return held_bytes() + 2 * largest <= steps_.options().memory_bytes;
  }

  void write() {
    if (steps_.options().skips_gaps && gaps_stay_gaps()) stored_ = source_.stored_boxes();
    std::atomic<double>& total = steps_.options().progress->total_bytes;
    if (!stored_) total += volume_of(whole_) * element_;
    if (stored_) {
      grids_[0].for_each(whole_, stored_, [&](const Box& box, const StoredBoxes& /*stored*/) {
        total += volume_of(box) * element_;
      });
    }
    steps_.run(
        [&] {
          grids_.back().for_each(whole_, stored_, [&](const Box& box, const StoredBoxes& stored) {
            add_block(grids_.size() - 1, box, stored, nullptr);
          });
        },
        held_bytes());
  }

 private:
  // A block that is being made from those of the level before.
  struct Block {
    Box box;  // In its own level's coordinates.
    std::once_flag allocation{};
    NdArray data{};
    std::vector<Future<Done>> parts{};
    std::vector<Box> stored_parts{};  // Those that an earlier run has written.
  };

  void choose_grids() {
    const Indices zeros(whole_.size());
    Indices total(whole_.size(), 1);
    std::vector<BlockGrid> chunks;
    std::vector<BlockGrid> windows;
    for (const PyramidLevel& level : levels_) {
      for (std::size_t i = 0; i < total.size() && !chunks.empty(); ++i) {
        total[i] = checked_affine(0, total[i], level.factors[i]);
      }
      chunks.push_back(write_grid(level.array).magnified(whole_, total));
      windows.emplace_back(whole_, zeros, total);
    }
    BlockGrid grid = read_grid(source_);
    for (std::size_t level = 0; level < levels_.size(); ++level) {
      if (level > 0 || writes_first()) grid = grid.common(chunks[level]);
      if (level + 1 < levels_.size()) grid = grid.common(windows[level + 1]);
      if (level == 0) {
        const double bytes = std::min(finest_block_bytes, steps_.options().memory_bytes / 16);
        grid = grid.grown(chunks[1], bytes / element_);
      }
      grids_.push_back(grid);
      block_bytes_.push_back(grid.volume() / windows[level].volume() * element_);
    }
  }

  double held_bytes() const {
    double bytes = 0;
    for (const double each : std::span(block_bytes_).subspan(1)) bytes += each;
    return bytes;
  }

  NdArray fill_value() const {
    const SharedJson fill = source_.schema().fill_value;
    if (fill) return NdArray::from_json(source_.dtype(), *fill);
    return NdArray::from_json(DataType::of(DType::uint8), 0).copy_as(source_.dtype());
  }

  // The mean of several equal floats may be another.
  bool gaps_stay_gaps() const {
    const SharedJson fill = source_.schema().fill_value;
    const bool is_exact = reduction_ != Reduction::mean || !fill || source_.dtype().size < 8 ||
                          is_integer(source_.dtype().number) || *fill == 0 || fill->is_string();
    return is_exact && std::ranges::all_of(levels_, [&](const PyramidLevel& level) {
             return have_same_gaps(source_, level.array);
           });
  }

  Box in_level(std::size_t level, const Box& box) const {
    IndexDomain domain = domain_of_box(box);
    for (std::size_t i = 1; i <= level; ++i) {
      domain = downsampled_domain(std::move(domain), levels_[i].factors, reduction_);
    }
    return box_of(domain);
  }

  const NdArray& data_of(Block& block) const {
    std::call_once(block.allocation, [&] {
      block.data = NdArray::allocate(source_.dtype(), shape_of(domain_of_box(block.box)));
      if (stored_)
        block.data.assign(fill_value().view(0, block.data.shape, Indices(whole_.size())));
    });
    return block.data;
  }

  // `data` stands for `box`, in the coordinates of `level`.
  void reduce_into(Block& parent, std::size_t level, const Box& box, const NdArray& data) const {
    const Indices& factors = levels_[level + 1].factors;
    const IndexDomain from = domain_of_box(box);
    const IndexDomain to = downsampled_domain(from, factors, reduction_);
    if (is_empty(to)) return;
    const NdArray out = view_of_part(data_of(parent), parent.box, box_of(to));
    if (reduction_ != Reduction::stride)
      return out.assign(reduce_windows(data, from, to, factors, reduction_));
    Box picked = box_of(to);
    for (std::size_t i = 0; i < box.size(); ++i)
      picked[i] = Interval::sized(picked[i].min * factors[i], out.shape[i]);
    NdArray strided = view_of_part(data, box, picked);
    for (std::size_t i = 0; i < box.size(); ++i) strided.strides[i] *= factors[i];
    out.assign(strided);
  }

  NdArray read(const Array& array, const Box& box) const {
    return part_of(array, box).read_now(Order::c, &steps_.task());
  }

  NdArray gather(std::size_t level, Block& block) const {
    for (const Box& part : block.stored_parts) {
      reduce_into(block, level - 1, part, read(levels_[level - 1].array, part));
    }
    for (const Future<Done>& part : block.parts) part.get();
    return data_of(block);
  }

  void add_block(std::size_t level, const Box& box, const StoredBoxes& stored,
                 const std::shared_ptr<Block>& parent) {
    const auto block = std::make_shared<Block>();
    block->box = in_level(level, box);
    if (std::ranges::any_of(block->box, &Interval::empty)) return;
    if (level > 0) {
      grids_[level - 1].for_each(box, stored, [&](const Box& part, const StoredBoxes& inside) {
        add_block(level - 1, part, inside, block);
      });
    }
    const auto make = [this, level, block, parent] {
      const NdArray data = level > 0 ? gather(level, *block) : read(source_, block->box);
      if (parent) reduce_into(*parent, level, block->box, data);
      if (level > 0 || writes_first())
        write_block(levels_[level].array, block->box, data, std::nullopt);
    };
    if (parent && steps_.skipped() > 0) parent->stored_parts.push_back(block->box);
    const double bytes = volume_of(block->box) * element_;
    const Future<Done> made = steps_.add({2 * bytes, level > 0 ? 0 : bytes, make});
    if (parent) parent->parts.push_back(made);
  }

  const Array& source_;
  std::span<const PyramidLevel> levels_;
  Reduction reduction_;
  CopySteps& steps_;
  Box whole_;
  double element_;
  std::vector<BlockGrid> grids_;
  std::vector<double> block_bytes_;
  StoredBoxes stored_;
};

void write_levels(Array source, std::span<const PyramidLevel> levels, const std::string& method,
                  CopySteps& steps) {
  if (levels.size() > 1) {
    if (Pyramid pyramid(source, levels, method, steps); pyramid.fits()) return pyramid.write();
  }
  if (levels[0].array.driver == source.driver) {
    if (levels.size() == 1) return;
    levels = levels.subspan(1);
    source = downsample(source, levels[0].factors, method);
  }
  copy_array(source.with(source.finite_transform()), levels[0].array, steps);
  write_levels(levels[0].array, levels, method, steps);
}

}  // namespace

Future<Done> write_pyramid(const Array& source, std::vector<PyramidLevel> levels,
                           const std::string& method, const CopyOptions& options) {
  for (PyramidLevel& level : levels) level.array.transform = level.array.finite_transform();
  // With the method "stride", a level may have nothing in it.
  std::erase_if(levels, [](const PyramidLevel& level) { return is_empty(level.array.domain()); });
  return Future<Done>::start(
      [=, from = source.with(source.transform_to_read())](const FutureState& task) {
        CopySteps steps(options, task);
        if (!levels.empty()) write_levels(from, levels, method, steps);
        return Done();
      });
}

}  // namespace einkorn::arrays
