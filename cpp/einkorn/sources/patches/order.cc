#include "einkorn/sources/patches/order.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "einkorn/pipeline/core/op.h"
#include "einkorn/pipeline/order/philox.h"
#include "einkorn/pipeline/state/order_stamp.h"

namespace einkorn {
namespace {

// The random numbers of a sweep, of one round of its places, or of one of its patches.
class PatchDraws final : public Random {
 public:
  enum class Use : std::uint8_t { sweep, round, patch };

  PatchDraws(std::uint32_t seed, std::uint64_t sweep, Use use, std::int64_t number)
      : bits_{.key = {seed, 0x70617463686573},
              .counter = {0, static_cast<std::uint64_t>(number), sweep,
                          static_cast<std::uint64_t>(use)}} {}

  std::uint64_t next() override { return bits_.next(); }

 private:
  Philox bits_;
};

// Takes `share`, in [0, 1], as a point of the integers [begin, end).
std::int64_t point_at(double share, std::int64_t begin, std::int64_t end) {
  return std::min(begin + static_cast<std::int64_t>(share * static_cast<double>(end - begin)),
                  end - 1);
}

double chunks_along(const PatchSpace::Axis& along) {
  const std::int64_t chunks = (along.size + along.lead - 1) / along.chunk + 1;
  return static_cast<double>(chunks);
}

// How many chunks past its own a cell's patches reach.
double reach_along(const PatchSpace::Axis& along) {
  const std::int64_t reach = (along.patch + along.chunk - 2) / along.chunk;
  return std::min(static_cast<double>(reach), chunks_along(along) - 1);
}

}  // namespace

PatchOrder::PatchOrder(PatchSpace space, std::int64_t count, std::uint32_t seed,
                       std::size_t cache_bytes, std::optional<std::int64_t> sweeps)
    : space_(std::move(space)), count_(count), seed_(seed) {
  double chunk_bytes = space_.point_bytes;
  for (std::size_t axis = 0; axis < space_.axes.size(); ++axis) {
    const PatchSpace::Axis& along = space_.axes[axis];
    chunks_ *= chunks_along(along);
    chunk_bytes *= static_cast<double>(std::min(along.chunk, along.size));
  }
  if (chunk_bytes == 0) return;
  cached_chunks_ = static_cast<double>(cache_bytes) / chunk_bytes;
  constexpr double wanted_per_chunk = 16;
  sweeps_ = std::clamp<std::int64_t>(
      sweeps.value_or(std::llround(patches_per_chunk() / wanted_per_chunk)), 1,
      std::max<std::int64_t>(count, 1));
  path_ = choose_path();
  if (places() == 0) sweeps_ = 1;
}

std::int64_t PatchOrder::cells(std::size_t axis) const {
  const PatchSpace::Axis& along = space_.axes[axis];
  // If only the very last origin begins a cell, it needs no chunk that the cell before does not.
  return std::max<std::int64_t>(along.size - along.patch + along.lead - 1, 0) / along.chunk + 1;
}

std::int64_t PatchOrder::cell_begin(std::size_t axis, std::int64_t cell) const {
  const PatchSpace::Axis& along = space_.axes[axis];
  if (cell >= cells(axis)) return along.size - along.patch + 1;
  return std::max<std::int64_t>(cell * along.chunk - along.lead, 0);
}

// Thins the columns until the chunks that the lanes still need fit in the cache.
PatchOrder::Path PatchOrder::fit_path(std::int64_t lanes, std::int64_t strands,
                                      std::size_t column_axis) const {
  const std::size_t rank = space_.axes.size();
  Path path{lanes, strands, column_axis, std::vector<std::int64_t>(rank, 1)};
  while (true) {
    // In chunks: a column's cross section, and the rows of it that a strand is working on.
    double section = 1;
    double front = 1;
    double repeats = 1;
    std::size_t widest = column_axis;
    double widest_cells = 1;
    bool is_first = true;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      if (axis == column_axis) continue;
      const double reach = reach_along(space_.axes[axis]);
      const double chunks = chunks_along(space_.axes[axis]);
      const auto columns = static_cast<double>(path.columns[axis]);
      const double width = std::ceil(static_cast<double>(cells(axis)) / columns);
      section *= std::min(width + reach, chunks);
      front *= std::min((std::exchange(is_first, false) ? 1 : width) + reach, chunks);
      repeats *= 1 + (columns - 1) * reach / chunks;
      if (width > 1 && width >= widest_cells)
        std::tie(widest, widest_cells) = std::pair(axis, width);
    }
    const double carried =
        static_cast<double>(lanes) * section * reach_along(space_.axes[column_axis]);
    const double live = carried + static_cast<double>(lanes) *
                                      std::min(static_cast<double>(strands) * front, section);
    path.decodes = repeats + carried / chunks_;
    if (live <= cached_chunks_) return path;
    if (widest == column_axis) {
      path.decodes *= 1 + live;
      return path;
    }
    path.columns[widest] =
        std::min(path.columns[widest] + 1 + path.columns[widest] / 16, cells(widest));
  }
}

// As many places as there can be, unless that costs much more decoding than the fewest do.
PatchOrder::Path PatchOrder::choose_path() const {
  double touches = static_cast<double>(count_) / static_cast<double>(sweeps_);
  for (const PatchSpace::Axis& along : space_.axes) {
    if (along.chunk >= along.size + along.lead) continue;
    touches *= 1 + static_cast<double>(along.patch - 1) / static_cast<double>(along.chunk);
  }
  if (chunks_ <= cached_chunks_ || touches <= chunks_ / 4) return {};
  std::vector<Path> paths;
  double least = HUGE_VAL;
  for (const auto& [lanes, strands] : {std::pair(32, 1),
                                       {16, 1},
                                       {8, 1},
                                       {4, 2},
                                       {4, 1},
                                       {2, 2},
                                       {1, 4},
                                       {2, 1},
                                       {1, 2},
                                       {1, 1}}) {
    paths.push_back(fit_path(lanes, strands, 0));
    for (std::size_t column_axis = 1; column_axis < space_.axes.size(); ++column_axis) {
      const Path other = fit_path(lanes, strands, column_axis);
      if (other.decodes < paths.back().decodes) paths.back() = other;
    }
    least = std::min(least, paths.back().decodes);
  }
  const auto first_within = [&](double decodes) {
    return *std::ranges::find_if(
        paths, [&](const Path& path) { return path.decodes <= std::max(decodes, least * 1.02); });
  };
  const Path thrifty = first_within(std::min(least + 0.2, 1.45));
  // Fewer places mix so little that they are worth more decoding to avoid.
  return thrifty.lanes * thrifty.strands >= 4 ? thrifty : first_within(1.55);
}

std::vector<std::int64_t> PatchOrder::origin(std::uint64_t epoch, std::int64_t index) const {
  const auto start_of = [&](Index sweep) {
    return static_cast<std::int64_t>(sweep * count_ / sweeps_);
  };
  const Index sweep = ((Index{index} + 1) * sweeps_ - 1) / count_;
  const std::int64_t start = start_of(sweep);
  return origin_in_sweep(
      epoch * static_cast<std::uint64_t>(sweeps_) + static_cast<std::uint64_t>(sweep),
      index - start, start_of(sweep + 1) - start);
}

// Sweeps are numbered on from one epoch to the next.
std::vector<std::int64_t> PatchOrder::origin_in_sweep(std::uint64_t sweep, std::int64_t index,
                                                      std::int64_t count) const {
  using Use = PatchDraws::Use;
  const std::size_t rank = space_.axes.size();
  PatchDraws own(seed_, sweep, Use::patch, index);
  // The cells [first, end) along each axis, which narrow to one.
  std::vector<std::int64_t> first(rank, 0);
  std::vector<std::int64_t> end(rank);
  for (std::size_t axis = 0; axis < rank; ++axis) end[axis] = cells(axis);

  if (const std::int64_t turns = places(); turns > 0) {
    // Each round begins at another place, so that a shard by stride sees them all.
    const auto shift = [&](std::int64_t round) {
      return PatchDraws(seed_, sweep, Use::round, round).below(turns);
    };
    const std::int64_t round = index / turns;
    const std::int64_t place = (index % turns + shift(round)) % turns;
    const bool is_in_last = (place + turns - shift(count / turns)) % turns < count % turns;
    const std::int64_t rounds = count / turns + (is_in_last ? 1 : 0);
    PatchDraws shared(seed_, sweep, Use::sweep, 0);
    const double progress =
        (static_cast<double>(round) + own.uniform()) / static_cast<double>(rounds);
    double share = shared.uniform() + (static_cast<double>(place % path_.lanes) + progress) /
                                          static_cast<double>(path_.lanes);
    share -= std::floor(share);

    // Picks the one of `parts` of the axis that `share` lies in, each by its number of origins,
    // and leaves the share of that part. Returns the part's number.
    const auto narrow = [&](std::size_t axis, std::int64_t parts, bool backwards) {
      const std::int64_t low = cell_begin(axis, first[axis]);
      const std::int64_t high = cell_begin(axis, end[axis]);
      const double forwards = backwards ? 1 - share : share;
      const PatchSpace::Axis& along = space_.axes[axis];
      const std::int64_t cell =
          std::min((point_at(forwards, low, high) + along.lead) / along.chunk, end[axis] - 1);
      const __int128_t width = end[axis] - first[axis];
      const auto part =
          static_cast<std::int64_t>(((cell - first[axis] + 1) * __int128_t{parts} - 1) / width);
      end[axis] = first[axis] + static_cast<std::int64_t>((part + 1) * width / parts);
      first[axis] += static_cast<std::int64_t>(part * width / parts);
      const std::int64_t begin = cell_begin(axis, first[axis]);
      share = (forwards * static_cast<double>(high - low) - static_cast<double>(begin - low)) /
              static_cast<double>(cell_begin(axis, end[axis]) - begin);
      share = std::clamp(backwards ? 1 - share : share, 0.0, 1.0);
      return part;
    };
    // Neighbouring columns run in opposite directions, so the path is unbroken.
    std::int64_t turned = shared.below(2);
    for (std::size_t axis = 0; axis < rank; ++axis) {
      if (axis != path_.column_axis)
        turned += narrow(axis, path_.columns[axis], shared.below(2) == 1);
    }
    narrow(path_.column_axis, cells(path_.column_axis), turned % 2 == 1);
    const std::int64_t strand = place / path_.lanes;
    share = (static_cast<double>(strand) + share) / static_cast<double>(path_.strands);
    for (std::size_t axis = 0; axis < rank; ++axis) {
      if (axis != path_.column_axis) narrow(axis, end[axis] - first[axis], shared.below(2) == 1);
    }
  }

  std::vector<std::int64_t> corner(rank);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::int64_t begin = cell_begin(axis, first[axis]);
    corner[axis] = begin + own.below(cell_begin(axis, end[axis]) - begin);
  }
  return corner;
}

std::string PatchOrder::text() const {
  std::string text = fmt::format("patches(count={}, seed={}, lanes={}x{} along {}", count_, seed_,
                                 path_.lanes, path_.strands, path_.column_axis);
  for (std::size_t axis = 0; axis < space_.axes.size(); ++axis) {
    const PatchSpace::Axis& along = space_.axes[axis];
    text += fmt::format(", {} of {}", along.patch, along.size);
    if (places() == 0) continue;
    text += fmt::format(" in {} columns of chunks of {}+{}", path_.columns[axis], along.chunk,
                        along.lead);
  }
  if (sweeps_ > 1) text += fmt::format("{}{}", sweeps_mark, sweeps_);
  return text + ")";
}

}  // namespace einkorn
