// A shuffle for data that is decoded a block at a time, such as Parquet's row groups.
#pragma once

#include "einkorn/pipeline/core/map_stage.h"

namespace einkorn {

// A second base of the sources and stages that know their blocks.
class HasBlocks {
 public:
  virtual ~HasBlocks() = default;
  // Each block's first index, and then the size. Blocks may be empty. Nothing at all if elements
  // are read one by one.
  virtual std::vector<std::int64_t> block_starts() const = 0;
};

// It looks through maps and filters.
std::vector<std::int64_t> block_starts_of(const MapStagePtr& stage);

}  // namespace einkorn
