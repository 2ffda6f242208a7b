#include "einkorn/pipeline/map/reindex.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/map/block_shuffle.h"
#include "einkorn/pipeline/map/transform_stage.h"
#include "einkorn/pipeline/order/permutation.h"
#include "einkorn/pipeline/state.h"

namespace einkorn {
namespace {

class ReindexStage final : public MapStage, public HasBlocks {
 public:
  ReindexStage(MapStagePtr parent, Reindexing rule)
      : MapStage({std::move(parent)}, rule.size, std::move(rule.order)),
        to_parent_(std::move(rule.to_parent)),
        from_parent_(std::move(rule.from_parent)),
        keeps_neighbours_(rule.keeps_neighbours) {
    traits_.same_each_epoch &= rule.same_each_epoch;
  }

  std::vector<std::int64_t> block_starts() const override {
    if (!from_parent_) return {};
    std::vector<std::int64_t> starts = block_starts_of(parents()[0]);
    for (std::int64_t& start : starts) start = from_parent_(start);
    return starts;
  }

  std::optional<Element> read_stacked(Index first, std::int64_t count,
                                      const RunContext& context) const override {
    if (!keeps_neighbours_ || size() == 0) return std::nullopt;
    std::array<Item, 2> ends;
    ends[0].index = first;
    ends[1].index = first + count - 1;
    to_parent_(ends);
    if (ends[1].index - ends[0].index != count - 1) return std::nullopt;
    return parent().read_stacked(ends[0].index, count, context);
  }

 private:
  void read_run(Run run, RunContext& context) const override {
    to_parent_(run);
    parent().read(run, context);
  }

  std::function<void(Run)> to_parent_;
  std::function<std::int64_t(std::int64_t)> from_parent_;
  bool keeps_neighbours_;
};

// An index as a place in a block of the parent's indices that one permutation covers.
struct BlockPlace {
  Index start;
  std::int64_t size;
  std::uint32_t seed;
  std::int64_t place;
};

template <typename Locate>
std::function<void(Run)> permuting(Locate locate) {
  return [locate](Run run) {
    std::vector<std::uint64_t> places;
    places.reserve(run.size());
    for (std::size_t begin = 0; begin < run.size(); begin += places.size()) {
      const BlockPlace block = locate(run[begin].index);
      places.assign(1, static_cast<std::uint64_t>(block.place));
      for (std::size_t i = begin + 1; i < run.size(); ++i) {
        const BlockPlace next = locate(run[i].index);
        if (next.start != block.start) break;
        places.push_back(static_cast<std::uint64_t>(next.place));
      }
      Permutation(static_cast<std::uint64_t>(block.size) - 1, block.seed).apply(places);
      for (std::size_t i = 0; i < places.size(); ++i)
        run[begin + i].index = block.start + places[i];
    }
  };
}

template <typename Map>
std::function<void(Run)> for_each_index(Map map) {
  return [map](Run run) {
    for (Item& item : run) item.index = map(item.index);
  };
}

}  // namespace

// Native ops that ignore their index give the same on either side of a reindexing. They move after
// it, where they can fuse with the ops that follow.
MapStagePtr reindex(const MapStagePtr& parent, Reindexing rule) {
  const StagedSteps before = peel_steps(parent);
  if (before.chain.needs() == Needs::host ||
      std::ranges::any_of(before.chain.steps(), &Step::depends_on_index)) {
    return std::make_shared<ReindexStage>(parent, std::move(rule));
  }
  MapStagePtr stage = std::make_shared<ReindexStage>(before.base, std::move(rule));
  for (const Step& step : before.chain.steps()) stage = transform_stage(stage, step);
  return stage;
}

MapStagePtr shuffle_stage(const MapStagePtr& parent, std::uint32_t seed) {
  const std::int64_t size = parent->size();
  return reindex(parent,
                 {size, fmt::format("shuffle(seed={})", seed), false, permuting([=](Index index) {
                    const auto [epoch, offset] = split_epoch(index, size);
                    return BlockPlace{index - offset, size,
                                      seed + static_cast<std::uint32_t>(epoch), offset};
                  })});
}

MapStagePtr window_shuffle_stage(const MapStagePtr& parent, std::int64_t window_size,
                                 std::uint32_t seed) {
  require_positive(window_size, "window shuffle: window_size");
  const std::int64_t size = parent->size();
  const auto windows = static_cast<std::uint32_t>((Index{size} + window_size - 1) / window_size);
  const auto locate = [=](Index index) {
    const auto [epoch, offset] = split_epoch(index, size);
    const std::int64_t place = offset % window_size;
    return BlockPlace{index - place, std::min(window_size, size - (offset - place)),
                      seed + static_cast<std::uint32_t>(epoch) * windows +
                          static_cast<std::uint32_t>(offset / window_size),
                      place};
  };
  return reindex(parent, {size, fmt::format("window_shuffle(size={}, seed={})", window_size, seed),
                          false, permuting(locate)});
}

MapStagePtr slice_stage(const MapStagePtr& parent, std::int64_t start, std::int64_t step,
                        std::int64_t size, bool wrap_around) {
  const auto to_parent = [=, parent_size = parent->size()](Index index) {
    const auto [epoch, offset] = split_epoch(index, size);
    return join_epoch(wrap_around ? 0 : epoch, parent_size, start + Index{offset} * step);
  };
  std::function<std::int64_t(std::int64_t)> from_parent;
  if (step > 0) {
    from_parent = [=](std::int64_t index) {
      return index <= start ? 0 : std::min((index - start - 1) / step + 1, size);
    };
  }
  return reindex(parent, {size,
                          fmt::format("slice(start={}, step={}, length={}{})", start, step, size,
                                      wrap_around ? ", wrap_around" : ""),
                          true, for_each_index(to_parent), from_parent, step == 1});
}

MapStagePtr gather_stage(const MapStagePtr& parent, std::vector<std::int64_t> indices) {
  const std::int64_t size = std::ssize(indices);
  Digest digest;
  for (const std::int64_t index : indices) digest.add(static_cast<std::uint64_t>(index));
  const auto to_parent = [shared = std::make_shared<std::vector<std::int64_t>>(std::move(indices)),
                          parent_size = parent->size()](Index index) {
    const auto [epoch, offset] = split_epoch(index, std::ssize(*shared));
    return join_epoch(epoch, parent_size, (*shared)[static_cast<std::size_t>(offset)]);
  };
  return reindex(parent, {size, fmt::format("slice(length={}, indices={})", size, digest.text()),
                          true, for_each_index(to_parent)});
}

MapStagePtr repeat_stage(const MapStagePtr& parent, std::optional<std::int64_t> epochs,
                         bool reseed_each_epoch) {
  const std::int64_t size = parent->size();
  if (size == infinite_size) {
    throw InvalidArgumentError("repeat: repeating an infinite dataset is not allowed");
  }
  if (epochs) require_positive(*epochs, "repeat: num_epochs");
  const auto to_parent = [=](Index index) {
    return reseed_each_epoch ? index : split_epoch(index, size).offset;
  };
  return reindex(parent,
                 {capped_size(Index{epochs.value_or(infinite_size)} * size),
                  fmt::format("repeat(epochs={}{})", epochs ? std::to_string(*epochs) : "None",
                              reseed_each_epoch ? "" : ", reseed_each_epoch=False"),
                  epochs.has_value(), for_each_index(to_parent), nullptr, true});
}

MapStagePtr split_stage(const MapStagePtr& parent, std::span<const double> fractions,
                        std::size_t part, std::uint32_t seed) {
  const std::int64_t whole = parent->size();
  if (whole == infinite_size)
    throw InvalidArgumentError("split: split a dataset before repeating it");
  const auto sum = [&](std::size_t parts) {
    return std::accumulate(fractions.begin(),
                           fractions.begin() + static_cast<std::ptrdiff_t>(parts), 0.0);
  };
  constexpr double rounding = 1e-9;
  if (part >= fractions.size() || !(sum(fractions.size()) <= 1 + rounding) ||
      !std::ranges::all_of(fractions, [](double fraction) { return fraction >= 0; })) {
    throw InvalidArgumentError(
        "split: the fractions must not be negative, and must add up to at most 1");
  }
  const auto boundary = [&](std::size_t parts) -> std::int64_t {
    return sum(parts) >= 1 - rounding ? whole
                                      : std::llround(sum(parts) * static_cast<double>(whole));
  };
  const std::int64_t start = boundary(part);
  const std::int64_t size = boundary(part + 1) - start;
  // Random maps under the split should see the epoch. A shuffle under it must not, or the parts
  // would trade elements.
  const bool passes_epoch = parent->traits().same_each_epoch;
  const auto locate = [=](Index index) {
    const auto [epoch, offset] = split_epoch(index, size);
    return BlockPlace{join_epoch(passes_epoch ? epoch : 0, whole, 0), whole, seed, start + offset};
  };
  return reindex(parent,
                 {size, fmt::format("split(start={}, length={}, seed={})", start, size, seed), true,
                  permuting(locate)});
}

}  // namespace einkorn
