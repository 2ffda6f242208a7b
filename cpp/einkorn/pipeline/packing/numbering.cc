#include "einkorn/pipeline/packing/numbering.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einkorn/pipeline/packing/numbering.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace einkorn::HWY_NAMESPACE {
namespace {

void number_tokens(std::int32_t segment, std::int64_t count, std::int32_t* segments,
                   std::int32_t* positions) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<std::int32_t> d;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
  const auto steps = hn::Iota(d, 0);
  const auto store = [&](std::int64_t at) HWY_ATTR {
    hn::StoreU(hn::Set(d, segment), d, segments + at);
    hn::StoreU(hn::Add(steps, hn::Set(d, static_cast<std::int32_t>(at))), d, positions + at);
  };
  for (std::int64_t at = 0; at + lanes < count; at += lanes) store(at);
  if (count >= lanes) return store(count - lanes);
  for (std::int32_t at = 0; at < count; ++at) {
    segments[at] = segment;
    positions[at] = at;
  }
}

}  // namespace
}  // namespace einkorn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einkorn {

HWY_EXPORT(number_tokens);

void number_piece(std::int32_t segment, std::int64_t count, std::int32_t* segments,
                  std::int32_t* positions) {
  HWY_DYNAMIC_DISPATCH(number_tokens)(segment, count, segments, positions);
}

}  // namespace einkorn
#endif
