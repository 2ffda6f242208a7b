// Which documents make up each packed row, computed from their lengths alone. A plan has no table
// of rows. It is immutable, and a large one is kept in the cache folder.
#pragma once

#include "einkorn/pipeline/core/map_stage.h"

namespace einkorn {

enum class TooLong : std::uint8_t { error, drop, truncate };

struct PackRule {
  std::int64_t length;
  std::int64_t overlap;
  bool whole;
  TooLong too_long;
  bool drop_remainder;
};

// A stretch of a document that goes into a row, after the stretches before it.
struct PlannedPiece {
  std::int64_t document;
  std::int64_t document_length;
  std::int64_t begin;
  std::int64_t count;
  Origin origin;  // As look_up_lengths gives it.
};

class PackPlan {
 public:
  virtual ~PackPlan() = default;

  virtual std::int64_t rows() const = 0;
  // Of all the lengths, in their order. Saved states hold it, so it must never change.
  virtual std::uint64_t digest() const = 0;
  // Appends, in rising order, the indices of some documents among which are all of the row's.
  virtual void list_candidates(std::int64_t row, std::vector<std::int64_t>& documents) const = 0;
  // Appends the row's pieces. `lengths` are its candidates, after look_up_lengths.
  virtual void cut(std::int64_t row, std::span<const std::int64_t> candidates, Run lengths,
                   std::vector<PlannedPiece>& pieces) const = 0;
};

// The dataset must know its lengths.
std::unique_ptr<const PackPlan> make_plan(const MapStage& dataset, const PackRule& rule);

}  // namespace einkorn
