#include "einkorn/array/data/strided_copy.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <bit>
#include <cstring>

#include "einkorn/codec/bytes.h"

namespace einkorn::arrays {
namespace {

template <Index Size>
void copy_small_runs(const std::uint8_t* from, Index from_step, std::uint8_t* to, Index to_step,
                     Index count) {
  if (from_step == 0 && to_step == Size) {
    std::uint8_t value[Size];
    std::memcpy(value, from, Size);
    for (Index i = 0; i < count; ++i) std::memcpy(to + i * Size, value, Size);
  } else if (from_step == -Size && to_step == Size) {
    for (Index i = 0; i < count; ++i) std::memcpy(to + i * Size, from - i * Size, Size);
  } else if (from_step == Size && to_step == -Size) {
    for (Index i = 0; i < count; ++i) std::memcpy(to - i * Size, from + i * Size, Size);
  } else {
    // Unrolled, since the loop itself would cost more than the move.
#pragma GCC unroll 8
    for (Index i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, Size);
  }
}

template <Index Size>
void copy_hops(std::span<const Hop> hops, const std::uint8_t* from, std::uint8_t* to) {
  for (const Hop hop : hops) std::memcpy(to + hop.to, from + hop.from, Size);
}

// An ordinary store first fetches the line that it overwrites, which for scattered rows is most of
// the cost. False if the rows are not whole cache lines.
bool stream_runs([[maybe_unused]] const std::uint8_t* from, [[maybe_unused]] Index from_step,
                 [[maybe_unused]] std::uint8_t* to, [[maybe_unused]] Index to_step,
                 [[maybe_unused]] Index count, [[maybe_unused]] Index size) {
#ifdef __SSE2__
  if (((reinterpret_cast<std::intptr_t>(to) | to_step | size) & 63) != 0) return false;
  for (Index i = 0; i < count; ++i, from += from_step, to += to_step) {
    for (Index at = 0; at < size; at += 16) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
    }
  }
  return true;
#else
  return false;
#endif
}

template <typename T, typename Swap>
void swap_each(const std::uint8_t* from, std::uint8_t* to, std::size_t bytes, Swap swap) {
  for (std::size_t at = 0; at < bytes; at += sizeof(T)) {
    const T value = swap(load_little<T>(from + at));
    std::memcpy(to + at, &value, sizeof value);
  }
}

}  // namespace

StridedCopy::StridedCopy(std::span<const Index> shape, std::span<const Index> from_strides,
                         std::span<const Index> to_strides, std::size_t element_size)
    : StridedCopy(element_size) {
  for (std::size_t i = 0; i < shape.size(); ++i) add(shape[i], from_strides[i], to_strides[i]);
  plan();
}

void StridedCopy::add(Index count, Index from_stride, Index to_stride) {
  if (count == 0) run_ = 0;
  if (count <= 1) return;
  std::size_t at = depth_++;
  for (; at > 0 && std::abs(loops_[at - 1].to) < std::abs(to_stride); --at) {
    loops_[at] = loops_[at - 1];
  }
  loops_[at] = {count, from_stride, to_stride};
}

void StridedCopy::plan() {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < depth_; ++i) {
    Loop loop = loops_[i];
    if (kept > 0 && loops_[kept - 1].from == loop.from * loop.count &&
        loops_[kept - 1].to == loop.to * loop.count) {
      loop.count *= loops_[--kept].count;
    }
    loops_[kept++] = loop;
  }
  depth_ = kept;
  if (depth_ > 0 && loops_[depth_ - 1].from == run_ && loops_[depth_ - 1].to == run_) {
    run_ *= loops_[--depth_].count;
  } else if (depth_ > 2) {
    // In a transposition, the source's lines are then used up while they are still in the cache.
    Loop* const last = &loops_[depth_ - 1];
    Loop* nearest = std::min_element(loops_.data(), last, [](const Loop& a, const Loop& b) {
      return std::abs(a.from) < std::abs(b.from);
    });
    std::rotate(nearest, nearest + 1, last);
  }
}

void StridedCopy::run(const std::uint8_t* from, std::uint8_t* to) const {
  if (run_ == 0) return;
  if (depth_ == 0) {
    std::memcpy(to, from, run_);
    return;
  }
  run_from(0, from, to);
#ifdef __SSE2__
  if (streaming_) _mm_sfence();
#endif
}

void StridedCopy::run_at(std::span<const std::vector<Hop>> lists, const std::uint8_t* from,
                         std::uint8_t* to) const {
  if (lists.empty()) return run(from, to);
  const std::vector<Hop>& hops = lists[0];
  // Single elements that lie near each other are moved in the innermost loop.
  const auto is_near = [&](const Hop& hop) {
    return std::abs(hop.from - hops[0].from) < 4096 && std::abs(hop.to - hops[0].to) < 4096;
  };
  if (lists.size() == 1 && run_ <= 8 && std::has_single_bit(static_cast<std::uint64_t>(run_)) &&
      (depth_ == 0 || (hops.size() >= 4 && std::ranges::all_of(hops, is_near)))) {
    return run_hops_inside(0, hops, from, to);
  }
  for (const Hop hop : hops) run_at(lists.subspan(1), from + hop.from, to + hop.to);
}

void StridedCopy::run_hops_inside(std::size_t depth, std::span<const Hop> hops,
                                  const std::uint8_t* from, std::uint8_t* to) const {
  if (depth < depth_) {
    const Loop& loop = loops_[depth];
    for (Index i = 0; i < loop.count; ++i) {
      run_hops_inside(depth + 1, hops, from + i * loop.from, to + i * loop.to);
    }
  } else if (run_ <= 2) {
    (run_ == 1 ? copy_hops<1> : copy_hops<2>)(hops, from, to);
  } else {
    (run_ == 4 ? copy_hops<4> : copy_hops<8>)(hops, from, to);
  }
}

void StridedCopy::run_from(std::size_t depth, const std::uint8_t* from, std::uint8_t* to) const {
  const auto [count, from_step, to_step] = loops_[depth];
  if (depth + 1 < depth_) {
    for (Index i = 0; i < count; ++i) run_from(depth + 1, from + i * from_step, to + i * to_step);
    return;
  }
  switch (run_) {
    case 1:
      return copy_small_runs<1>(from, from_step, to, to_step, count);
    case 2:
      return copy_small_runs<2>(from, from_step, to, to_step, count);
    case 4:
      return copy_small_runs<4>(from, from_step, to, to_step, count);
    case 8:
      return copy_small_runs<8>(from, from_step, to, to_step, count);
    case 16:
      return copy_small_runs<16>(from, from_step, to, to_step, count);
    default:
      if (streaming_ && stream_runs(from, from_step, to, to_step, count, run_)) return;
      for (Index i = 0; i < count; ++i) {
        // Scattered rows defeat the processor's own prefetching.
        const std::uint8_t* ahead = from + std::min(i + 8, count - 1) * from_step;
        for (Index at = 0; at < std::min<Index>(run_ + 63, 256); at += 64)
          __builtin_prefetch(ahead + at);
        std::memcpy(to + i * to_step, from + i * from_step, run_);
      }
  }
}

void swap_bytes(const std::uint8_t* from, std::uint8_t* to, std::size_t bytes, std::size_t size) {
  if (size == 2) {
    swap_each<std::uint16_t>(from, to, bytes, [](auto v) { return __builtin_bswap16(v); });
  } else if (size == 4) {
    swap_each<std::uint32_t>(from, to, bytes, [](auto v) { return __builtin_bswap32(v); });
  } else if (size == 8) {
    swap_each<std::uint64_t>(from, to, bytes, [](auto v) { return __builtin_bswap64(v); });
  } else if (from != to) {
    std::copy_n(from, bytes, to);
  }
}

}  // namespace einkorn::arrays
