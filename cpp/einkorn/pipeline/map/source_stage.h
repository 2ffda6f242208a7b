// The stages that a pipeline begins with.
#pragma once

#include "einkorn/pipeline/core/map_stage.h"
#include "einkorn/pipeline/order/sampler.h"

namespace einkorn {

MapStagePtr source_stage(SourcePtr source);

// The integers of Python's range(start, stop, step).
SourcePtr make_range_source(std::int64_t start, std::int64_t stop, std::int64_t step);

// Says which record a DataLoader reads at each global position.
class RecordChooser {
 public:
  virtual ~RecordChooser() = default;
  // Gives each item, whose index is a global position, its metadata or else an error.
  virtual void choose(Run run, RunContext& context) const = 0;
  virtual Needs needs() const = 0;
  virtual std::string text() const = 0;
};
std::shared_ptr<const RecordChooser> make_chooser(const Sampler& sampler);

// What one shard of a DataLoader reads, of `positions` in all. The items carry their metadata.
MapStagePtr sampled_stage(SourcePtr source, std::shared_ptr<const RecordChooser> chooser,
                          std::int64_t positions, const Shard& shard);

}  // namespace einkorn
