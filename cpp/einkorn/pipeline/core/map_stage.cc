#include "einkorn/pipeline/core/map_stage.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn {

MapStage::MapStage(std::vector<MapStagePtr> parents, std::int64_t size, std::string order)
    : parents_(std::move(parents)), size_(size), order_(std::move(order)) {
  for (const MapStagePtr& stage : parents_) {
    const MapTraits& other = stage->traits();
    traits_.needs = std::max(traits_.needs, other.needs);
    traits_.filters |= other.filters;
    traits_.same_each_epoch &= other.same_each_epoch;
    traits_.wants_long_runs |= other.wants_long_runs;
    traits_.records_per_element = std::max(traits_.records_per_element, other.records_per_element);
    traits_.best_run = std::min(traits_.best_run, other.best_run);
    traits_.is_remote |= other.is_remote;
    traits_.seeds.merge(other.seeds);
    traits_.nesting.add_parent(other.nesting);
  }
}

void MapStage::read(Run run, RunContext& context) const {
  if (run.empty()) return;
  if (size_ > 0) return read_run(run, context);
  for (Item& item : run) {
    item.fail(std::make_exception_ptr(OutOfRangeError("the dataset is empty")), "");
  }
}

void MapStage::describe_order(OrderLines& lines) const {
  const std::size_t first = lines.size();
  for (const MapStagePtr& stage : parents_) stage->describe_order(lines);
  Leeway leeway = leeway_;
  for (OrderLine& line : std::span(lines).subspan(first)) {
    if (line.from) line.from = first_to_reach(*line.from).value_or(0);
    if (line.leeway != Leeway::shorter) continue;
    first_to_reach(0) ? leeway = Leeway::shorter : line.leeway = Leeway::none;
  }
  if (const std::string line = order(); !line.empty()) lines.emplace_back(line, leeway);
}

void MapStage::digest_lengths(std::string& digests) const {
  for (const MapStagePtr& stage : parents_) stage->digest_lengths(digests);
  digests += order();
}

void MapStage::pass_elements_on() {
  traits_.lengths = KnownLengths::of_any_key;
  traits_.lends_files = true;
  for (const MapStagePtr& stage : parents_) {
    traits_.lengths = std::min(traits_.lengths, stage->traits().lengths);
    traits_.lends_files &= stage->traits().lends_files;
  }
}

void MapStage::list_fingerprints(OrderLines& fingerprints) const {
  for (const MapStagePtr& stage : parents_) stage->list_fingerprints(fingerprints);
}

void MapStage::list_sources(std::vector<const Source*>& sources) const {
  for (const MapStagePtr& stage : parents_) stage->list_sources(sources);
}

Element read_element(const MapStage& stage, Index index, const Reseeding& reseeding) {
  Item item;
  item.index = index;
  RunContext context{.reseeding = reseeding};
  stage.read({&item, 1}, context);
  item.locate_error();
  if (item.error) std::rethrow_exception(item.error);
  return std::move(item.value);
}

void require_positive(std::int64_t value, std::string_view what) {
  if (value < 1) {
    throw InvalidArgumentError(fmt::format("{} must be positive, but is {}", what, value));
  }
}

}  // namespace einkorn
