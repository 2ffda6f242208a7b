// The arithmetic of NextTokenTargets, for one row.
#pragma once

#include <cstdint>

namespace einkorn::kernels {

struct TargetRow {
  // These have one more than `length`. `short_tokens` stands in for `tokens`, and `mask` may be
  // null.
  const std::int32_t* tokens;
  const std::uint16_t* short_tokens;
  const std::int32_t* segments;
  const std::uint8_t* mask;

  std::int32_t* inputs;
  std::int32_t* targets;
  std::uint8_t* counted;

  std::int64_t length;
  bool across_documents;
  std::int32_t ignore;
};

void make_targets(const TargetRow& row);

}  // namespace einkorn::kernels
