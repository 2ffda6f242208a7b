#include "einkorn/ops/kernels/targets.h"

#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einkorn/ops/kernels/targets.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace einkorn::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename D, typename T>
HWY_INLINE hn::Vec<D> load_ids(D d, const T* in) {
  if constexpr (std::is_same_v<T, std::int32_t>) {
    return hn::LoadU(d, in);
  } else {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<T, D>(), in));
  }
}

// Returns how far whole vectors have taken it.
template <typename D, typename T>
HWY_INLINE std::int64_t shift_from(std::int64_t at, D d, const T* tokens, const TargetRow row) {
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
  const auto zero = hn::Zero(d);
  const hn::Rebind<std::uint8_t, D> bytes;
  for (; at + lanes <= row.length; at += lanes) {
    const auto segment = hn::LoadU(d, row.segments + at + 1);
    auto counts = hn::Ne(segment, zero);
    if (!row.across_documents)
      counts = hn::And(counts, hn::Eq(segment, hn::LoadU(d, row.segments + at)));
    if (row.mask != nullptr) counts = hn::And(counts, hn::Ne(load_ids(d, row.mask + at + 1), zero));
    hn::StoreU(load_ids(d, tokens + at), d, row.inputs + at);
    hn::StoreU(hn::IfThenElse(counts, load_ids(d, tokens + at + 1), hn::Set(d, row.ignore)), d,
               row.targets + at);
    hn::StoreU(hn::DemoteTo(bytes, hn::IfThenElseZero(counts, hn::Set(d, 1))), bytes,
               row.counted + at);
  }
  return at;
}

template <typename T>
HWY_INLINE void shift_all(const T* tokens, const TargetRow& row) {
  const std::int64_t done = shift_from(0, hn::ScalableTag<std::int32_t>(), tokens, row);
  shift_from(done, hn::CappedTag<std::int32_t, 1>(), tokens, row);
}

void shift_tokens(const TargetRow& row) {
  row.tokens != nullptr ? shift_all(row.tokens, row) : shift_all(row.short_tokens, row);
}

}  // namespace
}  // namespace einkorn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einkorn::kernels {

HWY_EXPORT(shift_tokens);

void make_targets(const TargetRow& row) { HWY_DYNAMIC_DISPATCH(shift_tokens)(row); }

}  // namespace einkorn::kernels
#endif
