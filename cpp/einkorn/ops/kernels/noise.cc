#include "einkorn/ops/kernels/noise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "einkorn/ops/kernels/noise.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace einkorn::kernels::HWY_NAMESPACE {
namespace {

// MurmurHash3's finalizer.
HWY_INLINE std::uint32_t mixed(std::uint32_t bits) {
  bits = (bits ^ bits >> 16) * 0x85ebca6b;
  bits = (bits ^ bits >> 13) * 0xc2b2ae35;
  return bits ^ bits >> 16;
}

HWY_INLINE std::uint32_t word_of(std::uint64_t seed, std::uint32_t number, std::uint32_t which) {
  return mixed(mixed(number + static_cast<std::uint32_t>(seed)) +
               static_cast<std::uint32_t>(seed >> 32) + which * 0x9e3779b9);
}

// The compiler vectorises these for each target.
void make_level_noise(std::uint64_t seed, std::uint32_t first, float* out, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i)
    out[i] = static_cast<float>(static_cast<int>(word_of(seed, first++, 0) >> 24));
}

void make_normal_noise(std::uint64_t seed, std::uint32_t first, float* out, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i, ++first) {
    std::uint32_t sum = 0;
    for (std::uint32_t which = 0; which < 4; ++which) {
      const std::uint32_t word = word_of(seed, first, which);
      sum += (word & 1023) + (word >> 10 & 1023) + (word >> 20 & 1023);
    }
    out[i] = static_cast<float>(static_cast<int>(sum) - 6 * 1023) / 1024;
  }
}

}  // namespace
}  // namespace einkorn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einkorn::kernels {

HWY_EXPORT(make_level_noise);
HWY_EXPORT(make_normal_noise);

void level_noise(std::uint64_t seed, std::uint32_t first, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(make_level_noise)(seed, first, out.data(), out.size());
}

void normal_noise(std::uint64_t seed, std::uint32_t first, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(make_normal_noise)(seed, first, out.data(), out.size());
}

}  // namespace einkorn::kernels
#endif
