#include "einkorn/array/core/array_copy.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "einkorn/array/core/staged_pieces.h"
#include "einkorn/base/threads.h"

namespace einkorn::arrays {
namespace {

// A smaller copy is not cut up to let its reads and its writes overlap.
constexpr double least_block_bytes = 4 << 20;
// Decoding the source so many times over costs about as much as a second pass.
constexpr double most_decodings = 2;
// No more blocks than this fit in memory at once.
constexpr int most_files = 6;

// The same for any two parts that may have the same elements.
std::string place_of(const Part& part) {
  if (part.kind == Part::Kind::memory) return "";
  const std::optional<KvStore> stored = part.driver->kvstore();
  return stored ? stored->location() : fmt::format("{}", static_cast<const void*>(part.driver));
}

// Makes C order that of the target's chunks, so that blocks need not be transposed twice.
IndexTransform in_stored_order(const Array& target) {
  const std::optional<Indices> order = target.schema().layout.inner_order.value;
  IndexTransform permuted = IndexTransform::identity(domain_of_box(box_of(target.domain())));
  for (std::size_t i = 0; order && i < order->size(); ++i) {
    permuted.domain[i].bounds = target.domain()[(*order)[i]].bounds;
    permuted.outputs[(*order)[i]] = OutputMap::of_dim(i);
  }
  return permuted;
}

// Where several points may be one element, the last must be written last.
bool may_repeat_elements(const IndexTransform& transform) {
  for (std::size_t i = 0; i < transform.rank(); ++i) {
    if (transform.domain[i].bounds.size() > 1 && !sole_output_of(transform, i)) return true;
  }
  return false;
}

class Copy {
 public:
  Copy(Array source, Array target, CopySteps& steps)
      : source_(std::move(source)),
        target_(std::move(target)),
        steps_(steps),
        whole_(box_of(target_.domain())),
        read_(read_grid(source_)),
        written_(write_grid(target_)),
        element_(std::max(element_bytes(source_.dtype()), element_bytes(target_.dtype()))),
        room_(steps.options().memory_bytes / element_),
        is_serial_(may_repeat_elements(target_.transform)) {}

  void run() {
    const BlockGrid everything(whole_, origin_of(target_.domain()), shape_of(target_.domain()));
    const bool can_stage = !source_.dtype().is_variable();
    // A block that is written first could be part of what is still to be read.
    if (may_overlap(source_, target_)) {
      const bool fits = 2 * everything.volume() <= room_ || !target_.driver->kvstore();
      if (fits || !can_stage || !copy_in_two_passes(everything)) copy_in_one_pass(everything);
      return;
    }
    if (steps_.options().skips_gaps) find_stored();
    const BlockGrid common = read_.common(written_);
    if (2 * common.volume() <= room_ || common.volume() <= read_.volume() + written_.volume()) {
      const double wanted = std::max(volume_of(whole_) / 8, least_block_bytes / element_);
      return copy_in_one_pass(common.grown(common, std::min(wanted, room_ / 8)));
    }
    const BlockGrid rough = written_.grown(read_, room_ / 4);
    const bool is_cheap =
        !steps_.options().decodes_once && rough.overlap_with(read_) <= most_decodings;
    if (is_cheap || !can_stage || !copy_in_two_passes(common)) copy_in_one_pass(rough);
  }

 private:
  struct Block {
    Box box;
    StoredBoxes stored;
  };

  void find_stored() {
    if (!have_same_gaps(source_, target_)) return;
    stored_ = source_.stored_boxes();
    if (!stored_ || steps_.options().target_is_new) return;
    const StoredBoxes replaced = target_.stored_boxes();
    if (!replaced) return stored_.reset();
    stored_->insert(stored_->end(), replaced->begin(), replaced->end());
  }

  // Without the whole chunks around its edges in which nothing is stored.
  static Box trimmed(const BlockGrid& chunks, const Box& box, const StoredBoxes& stored) {
    return stored ? intersect(chunks.cover(hull_of(*stored)), box) : box;
  }

  // All blocks take memory of one size, so that each reuses what another has left in the pool.
  NdArray allocate(const Box& box) const {
    const NdArray memory = NdArray::allocate(source_.dtype(), {static_cast<Index>(block_volume_)});
    const Indices shape = shape_of(domain_of_box(box));
    return memory.view(0, shape, dense_strides(shape, memory.dtype.size));
  }

  NdArray read(const Box& box) const {
    NdArray data = allocate(box);
    part_of(source_, box).read_into(data, &steps_.task());
    return data;
  }

  // A block, and the chunks that are being coded.
  double step_memory() const {
    const double chunks = 16 * std::max(read_.volume(), written_.volume());
    return element_ * (is_serial_ ? room_ : block_volume_ + std::min(2 * block_volume_, chunks));
  }

  double bytes_in(const Box& box) const { return volume_of(box) * element_; }

  void expect_blocks(const BlockGrid& grid, const Box& region, const StoredBoxes& stored) const {
    std::atomic<double>& total = steps_.options().progress->total_bytes;
    if (!stored) total += bytes_in(region);
    if (!stored) return;
    grid.for_each(region, stored, [&](const Box& box, const StoredBoxes& inside) {
      total += bytes_in(trimmed(written_, box, inside));
    });
  }

  void copy_in_one_pass(const BlockGrid& grid) {
    const auto copy = [this](const Box& box, const StoredBoxes& stored) {
      write_block(target_, box, read(box), stored);
    };
    block_volume_ = grid.volume();
    expect_blocks(grid, whole_, stored_);
    steps_.run([&] {
      grid.for_each(whole_, stored_, [&](const Box& block, const StoredBoxes& stored) {
        const Box box = trimmed(written_, block, stored);
        steps_.add({step_memory(), bytes_in(box), [=] { copy(box, stored); }});
      });
    });
  }

  // The files hold one of `regions` at a time. False, with nothing done, if there is no room for
  // that and the copy can be made without.
  bool copy_in_two_passes(const BlockGrid& regions) {
    const BlockGrid from = read_.grown(written_, room_ / 8);
    const BlockGrid to = written_.grown(read_, room_ / 8);
    block_volume_ = std::max(from.volume(), to.volume());
    double most_bytes = 0;
    double all_bytes = 0;
    regions.for_each(whole_, stored_, [&](const Box& region, const StoredBoxes& stored) {
      double bytes = 0;
      from.for_each(region, stored,
                    [&](const Box& box, const StoredBoxes&) { bytes += bytes_in(box); });
      most_bytes = std::max(most_bytes, bytes);
      all_bytes += bytes;
    });
    std::deque<TemporaryFile> files;
    while (std::ssize(files) < std::min(2 * core_count(), most_files))
      files.emplace_back(temporary_folder());
    const TemporaryFile& file = files.front();
    if (most_bytes > file.room()) {
      if (!steps_.options().decodes_once) return false;
      throw IoError(fmt::format("the copy needs {:.0f} bytes for {}, and {:.0f} are free",
                                most_bytes, file.name(), file.room()));
    }
    steps_.options().progress->total_bytes += all_bytes;
    regions.for_each(whole_, stored_, [&](const Box& region, const StoredBoxes& stored) {
      expect_blocks(to, region, stored);
    });
    regions.for_each(whole_, stored_, [&](const Box& region, const StoredBoxes& stored) {
      copy_region(files, {region, stored}, from, to);
    });
    return true;
  }

  void copy_region(const std::deque<TemporaryFile>& files, const Block& region,
                   const BlockGrid& from, const BlockGrid& to) {
    std::vector<Box> unwritten;
    std::int64_t skipped = steps_.skipped();
    to.for_each(region.box, region.stored, [&](const Box& box, const StoredBoxes& /*stored*/) {
      if (skipped-- <= 0) unwritten = {unwritten.empty() ? box : hull_of({unwritten[0], box})};
    });
    std::vector<Box> staged;
    from.for_each(region.box, region.stored, [&](const Box& box, const StoredBoxes& /*stored*/) {
      if (!unwritten.empty() && boxes_meet(box, unwritten[0])) return staged.push_back(box);
      steps_.options().progress->done_bytes += bytes_in(box);
    });
    const StagedPieces pieces(files, staged, to, source_.dtype().size);
    steps_.run([&] {
      for (const Box& box : staged) {
        const auto stage = [&] { pieces.put(box, read(box)); };
        steps_.add({1.25 * block_volume_ * element_, bytes_in(box), stage, false});
      }
    });
    const auto gather = [&](const Box& box) {
      NdArray data = allocate(box);
      from.for_each(box, std::nullopt, [&](const Box& piece, const StoredBoxes& /*stored*/) {
        const NdArray out = view_of_part(data, box, piece);
        if (!pieces.get(intersect(from.cover(piece), region.box), piece, out))
          part_of(source_, piece).read_into(out, &steps_.task());
      });
      return data;
    };
    steps_.run([&] {
      to.for_each(region.box, region.stored, [&](const Box& box, const StoredBoxes& stored) {
        steps_.add({step_memory(), bytes_in(trimmed(written_, box, stored)),
                    [&, box, stored] { write_block(target_, box, gather(box), stored); }});
      });
    });
  }

  std::string temporary_folder() const {
    const std::string& given = steps_.options().temporary;
    if (!given.empty()) return given.ends_with('/') ? given : given + '/';
    const std::optional<KvStore> folder = target_.driver->kvstore();
    return temporary_folder_for(folder ? std::optional(Location{folder->store, folder->path})
                                       : std::nullopt);
  }

  Array source_;
  Array target_;
  CopySteps& steps_;
  Box whole_;
  BlockGrid read_;
  BlockGrid written_;
  double element_;
  double room_;  // In elements.
  double block_volume_ = 0;
  bool is_serial_;
  StoredBoxes stored_;
};

}  // namespace

bool may_overlap(const Array& source, const Array& target) {
  std::multimap<std::string, Part> written;
  for (const Part& part : target.parts()) written.emplace(place_of(part), part);
  for (const Part& read : source.parts()) {
    for (auto [next, end] = written.equal_range(place_of(read)); next != end; ++next) {
      // Two arrays may show the same memory at different coordinates.
      if (read.kind == Part::Kind::memory && read.driver != next->second.driver) return true;
      if (boxes_meet(read.box, next->second.box)) return true;
    }
  }
  return false;
}

bool have_same_gaps(const Array& a, const Array& b) {
  // With no fill value, a gap reads as zeros or as empty strings.
  const auto fill_of = [](const Array& array) -> std::string {
    const SharedJson fill = array.schema().fill_value;
    if (!fill) return "";
    if (array.dtype().is_variable()) {
      const std::string text = dump_json(*fill);
      return text == R"("")" ? "" : text;
    }
    const NdArray elements = NdArray::from_json(array.dtype(), *fill);
    const std::string_view bytes =
        elements.buffer.slice(0, elements.count() * array.dtype().size).view();
    return std::string(bytes.substr(0, bytes.find_last_not_of('\0') + 1));
  };
  return a.dtype() == b.dtype() && fill_of(a) == fill_of(b);
}

BlockGrid read_grid(const Array& array) {
  const ChunkLayout layout = array.schema().layout;
  return BlockGrid::of_chunks(box_of(array.domain()), layout, layout.read_chunk);
}

BlockGrid write_grid(const Array& array) {
  const ChunkLayout layout = array.schema().layout;
  return BlockGrid::of_chunks(box_of(array.domain()), layout, layout.write_chunk);
}

double element_bytes(const DataType& dtype) {
  return dtype.is_variable() ? 128 : static_cast<double>(dtype.size);
}

Array part_of(const Array& array, const Box& box) {
  return array[IndexTransform::identity(domain_of_box(box))];
}

void write_block(const Array& array, const Box& box, const NdArray& data,
                 const StoredBoxes& stored) {
  const NdArray converted = data.dtype == array.dtype() ? data : data.copy_as(array.dtype());
  std::vector<Future<Done>> writes;
  const auto write = [&](const Box& part, const StoredBoxes& /*stored*/) {
    writes.push_back(
        array.driver->write(part_of(array, part).transform, view_of_part(converted, box, part)));
  };
  // With no fill value, a gap that is written along with its neighbours would be stored.
  if (stored && !array.schema().fill_value) {
    write_grid(array).for_each(box, stored, write);
  } else {
    write(box, stored);
  }
  for (const Future<Done>& each : writes) each.state()->wait();
  for (const Future<Done>& each : writes) each.get();
}

void copy_array(const Array& source, const Array& target, CopySteps& steps) {
  const IndexTransform order = may_repeat_elements(target.transform)
                                   ? IndexTransform::identity(target.domain())
                                   : in_stored_order(target);
  Copy(source[order], target[order], steps).run();
}

}  // namespace einkorn::arrays
