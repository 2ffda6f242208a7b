// One of disjoint random parts, which hold the same elements in every epoch. With
// `reseed_each_epoch`, each epoch has its own draws, and its own order if the parent is shuffled.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/map/reindex.h"
#include "einkorn/pipeline/order/permutation.h"

namespace einkorn {
namespace {

// The places [start, start + size) of a fixed permutation of the parent.
class SplitStage final : public MapStage {
 public:
  SplitStage(const MapStagePtr& whole, std::int64_t start, std::int64_t size, std::uint32_t seed,
             bool reseeds)
      : MapStage({whole}, size,
                 fmt::format("split(start={}, length={}, seed={})", start, size, seed)),
        start_(start),
        seed_(seed),
        passes_epoch_(traits_.same_each_epoch),
        reseeds_(reseeds && !passes_epoch_ && traits_.seeds.has_seeds) {
    pass_elements_on();
    traits_.seeds.has_moving_part = false;
    traits_.seeds.has_reseeded_split = reseeds_;
    traits_.seeds.level += reseeds_ ? 1 : 0;
    traits_.seeds.shuffles = reseeds_ && whole->traits().seeds.has_shuffle;
    traits_.seeds.has_shuffle = traits_.seeds.shuffles;
  }

 private:
  void read_run(Run run, RunContext& context) const override {
    while (!run.empty()) {
      const Index epoch = split_epoch(run[0].index, size()).epoch;
      std::vector<std::uint64_t> places;
      for (const Item& item : run) {
        const EpochIndex at = split_epoch(item.index, size());
        if (at.epoch != epoch) break;
        places.push_back(static_cast<std::uint64_t>(at.offset));
      }
      read_epoch(run.first(places.size()), epoch, places, context);
      run = run.subspan(places.size());
    }
  }

  // Random maps under the split should see the epoch. A shuffle under it must not, or the parts
  // would trade elements, so then the part is permuted here and the maps get a salt.
  void read_epoch(Run run, Index epoch, std::span<std::uint64_t> places,
                  const RunContext& context) const {
    const Reseeding reseeding =
        context.reseeding.in_epoch(reseeds_ ? epoch : 0, traits_.seeds.level);
    if (traits_.seeds.shuffles && reseeding.order != 0) {
      Permutation(static_cast<std::uint64_t>(size()) - 1, salted(seed_, reseeding.order))
          .apply(places);
    }
    for (std::uint64_t& place : places) place += static_cast<std::uint64_t>(start_);
    Permutation(static_cast<std::uint64_t>(parent().size()) - 1, seed_).apply(places);
    const Index first = join_epoch(passes_epoch_ ? epoch : 0, parent().size(), 0);
    for (std::size_t i = 0; i < run.size(); ++i) run[i].index = first + places[i];
    RunContext under = context.with(reseeding.keeping_order());
    parent().read(run, under);
  }

  std::int64_t start_;
  std::uint32_t seed_;
  bool passes_epoch_;
  bool reseeds_;
};

MapStagePtr build_split(StageArguments& given) {
  const MapStagePtr& parent = given.map();
  const auto fractions = given.get<std::vector<double>>("fractions");
  const auto part = given.get<std::size_t>("part");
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
  return under_native_steps(parent, [&](const MapStagePtr& base) {
    return std::make_shared<SplitStage>(base, start, boundary(part + 1) - start,
                                        given.get<std::uint32_t>("seed"),
                                        given.get<bool>("reseed_each_epoch"));
  });
}

const Registered map_split =
    map_stage("split",
              {list_of(number("fractions")), integer("part").at_least(0), seed().by_default(0),
               flag("reseed_each_epoch").by_default(true)},
              build_split)
        .with(StageDefinition::keeps_elements);

}  // namespace
}  // namespace einkorn
