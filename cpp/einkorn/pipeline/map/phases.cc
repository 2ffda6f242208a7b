// An endless mix whose weights change at given indices. In each phase it is a plain mix of the
// datasets that have a weight, each of which goes on from where the earlier phases left it.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/map/combine.h"

namespace einkorn {
namespace {

struct Phase {
  std::int64_t start;
  MixSchedule schedule;
  std::vector<std::size_t> datasets;  // In the order of their names.
  std::vector<Index> given_before;    // By each of those.
};
using Phases = std::vector<Phase>;

Selection select_in(const Phases& phases, Index index) {
  if (index < 0) throw OutOfRangeError("mix_in_phases: it has no end to count back from");
  const Phase& phase = *(
      std::ranges::upper_bound(phases, index, {}, [](const Phase& it) { return Index{it.start}; }) -
      1);
  const Selection own = phase.schedule.at(index - phase.start);
  return {phase.datasets[own.dataset], phase.given_before[own.dataset] + own.index};
}

// Each phase and each dataset is a part of saved states, which counts once it has begun.
class PhasesStage final : public SelectStage {
 public:
  PhasesStage(std::vector<MapStagePtr> parents, std::vector<std::string> names,
              const Phases& phases)
      : SelectStage(std::move(parents),
                    {infinite_size, "", Needs::compute, false,
                     [phases](Index index) { return select_in(phases, index); }}),
        names_(std::move(names)),
        phases_(phases) {
    traits_.seeds.add_repeat(std::nullopt, std::nullopt);
  }

  void describe_order(OrderLines& lines) const override {
    for_each_used(
        [&](const MapStage& parent) {
          const std::size_t first = lines.size();
          parent.describe_order(lines);
          // It is read past its end, so its length is part of the order.
          for (OrderLine& line : std::span(lines).subspan(first)) line.leeway = Leeway::none;
        },
        lines);
    for (const Phase& phase : phases_) {
      lines.emplace_back(text_of(phase));
      mark_as_part(lines, lines.size() - 1, fmt::format("the phase from {}", phase.start),
                   phase.start);
    }
    lines.emplace_back("mix_in_phases");
  }

  void list_fingerprints(OrderLines& fingerprints) const override {
    for_each_used([&](const MapStage& parent) { parent.list_fingerprints(fingerprints); },
                  fingerprints);
  }

  void digest_lengths(std::string& digests) const override {
    SelectStage::digest_lengths(digests);
    for (const std::string& name : names_) digests += quote(name, name.size());
    for (const Phase& phase : phases_) digests += fmt::format("{} {}", phase.start, text_of(phase));
  }

 private:
  std::string text_of(const Phase& phase) const {
    std::string names;
    for (const std::size_t dataset : phase.datasets)
      names += (names.empty() ? "" : ":") + names_[dataset];
    return fmt::format("mix({}={})", names, phase.schedule.text());
  }

  // What `describe` adds to the lines becomes the dataset's part.
  void for_each_used(const std::function<void(const MapStage&)>& describe,
                     OrderLines& lines) const {
    for (std::size_t i = 0; i < names_.size(); ++i) {
      const auto uses = [i](const Phase& phase) {
        return std::ranges::count(phase.datasets, i) > 0;
      };
      const auto phase = std::ranges::find_if(phases_, uses);
      if (phase == phases_.end()) continue;
      const std::size_t first = lines.size();
      describe(*parents()[i]);
      mark_as_part(lines, first, names_[i], phase->start);
    }
  }

  std::vector<std::string> names_;
  Phases phases_;
};

[[noreturn]] void refuse_phases(const std::string& reason) {
  throw InvalidArgumentError("mix_in_phases: " + reason);
}

// By their first indices, the weights that are not 0.
std::map<std::int64_t, std::map<std::string, double>> read_phases(StageArguments& given) {
  std::map<std::int64_t, std::map<std::string, double>> phases;
  const auto names = given.get<std::vector<std::string>>("names");
  const Dict& all = *given.values().at("phases").get<Dict>();
  for (const std::string& key : *all.keys) {
    std::int64_t start = -1;
    std::from_chars(key.data(), key.data() + key.size(), start);
    if (start < 0 || std::to_string(start) != key)
      refuse_phases(quote(key) + " is no index for a phase to start at");
    const Dict& weights = *all.at(key).get<Dict>();
    for (const std::string& name : *weights.keys) {
      if (std::ranges::count(names, name) == 0) refuse_phases("there is no dataset " + quote(name));
      if (const auto weight = given.convert<double>("phases", weights.at(name)); weight != 0) {
        phases[start][name] = weight;
      }
    }
    if (!phases.contains(start))
      refuse_phases(fmt::format("the phase from {} has no weight", start));
  }
  if (!phases.contains(0)) refuse_phases("one phase must start at 0");
  return phases;
}

MapStagePtr build_mix_in_phases(StageArguments& given) {
  const std::vector<MapStagePtr> parents = given.maps();
  const auto names = given.get<std::vector<std::string>>("names");
  std::map<std::string, std::size_t> numbers;
  for (const std::string& name : names) numbers.try_emplace(name, numbers.size());
  if (numbers.size() != names.size() || names.size() != parents.size()) {
    given.refuse("names", "a different one for each dataset", make_value(names));
  }
  Phases phases;
  std::vector<Index> given_so_far(parents.size());
  for (const auto& [start, weights] : read_phases(given)) {
    if (!phases.empty()) {
      const Phase& last = phases.back();
      const std::vector<Index> counts = last.schedule.counts_before(start - last.start);
      for (std::size_t i = 0; i < counts.size(); ++i) given_so_far[last.datasets[i]] += counts[i];
    }
    std::vector<double> shares;
    for (const auto& [name, weight] : weights) shares.push_back(weight);
    Phase phase{start, MixSchedule(shares.size(), shares), {}, {}};
    for (const auto& [name, weight] : weights) {
      const std::size_t number = numbers.at(name);
      if (parents[number]->size() == 0)
        refuse_phases(fmt::format("the dataset {} is empty", quote(name)));
      phase.datasets.push_back(number);
      phase.given_before.push_back(given_so_far[number]);
    }
    phases.push_back(std::move(phase));
  }
  return std::make_shared<PhasesStage>(parents, names, phases);
}

// The keys of `phases` are first indices, in decimal.
const Registered mix_in_phases =
    map_stage("mix_in_phases", {list_of(text("names")), dict_of(dict_of(number("phases")))},
              build_mix_in_phases)
        .reading(StageDefinition::Input::datasets)
        .with(StageDefinition::keeps_elements);

}  // namespace
}  // namespace einkorn
