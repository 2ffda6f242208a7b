// A band is as many rows of an image as a vector has 16-bit lanes. Transposed, each of its columns
// is a vector. Highway includes this once for each target, after highway.h.
#if defined(EINKORN_KERNELS_BANDS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef EINKORN_KERNELS_BANDS_H
#undef EINKORN_KERNELS_BANDS_H
#else
#define EINKORN_KERNELS_BANDS_H
#endif

#if HWY_TARGET != HWY_SCALAR

HWY_BEFORE_NAMESPACE();
namespace einkorn::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
constexpr std::size_t band = 16;
#else
constexpr std::size_t band = 8;
#endif
// The bytes that one vector holds.
constexpr std::size_t block = 2 * band;

using Words = hn::FixedTag<std::uint16_t, band>;
using WordVector = hn::Vec<Words>;

template <typename Lane>
HWY_INLINE void interleave(WordVector& a, WordVector& b) {
  const hn::Repartition<Lane, Words> d;
  const auto lower = hn::InterleaveLower(d, hn::BitCast(d, a), hn::BitCast(d, b));
  const auto upper = hn::InterleaveUpper(d, hn::BitCast(d, a), hn::BitCast(d, b));
  a = hn::BitCast(Words(), lower);
  b = hn::BitCast(Words(), upper);
}

// Transposes the 8 x 8 words in each 128 bits of load(0)..load(7), and calls store(i, vector).
template <typename Load, typename Store>
HWY_INLINE void transpose(Load load, Store store) {
  auto v0 = load(0), v1 = load(1), v2 = load(2), v3 = load(3);
  auto v4 = load(4), v5 = load(5), v6 = load(6), v7 = load(7);
  interleave<std::uint16_t>(v0, v1), interleave<std::uint16_t>(v2, v3);
  interleave<std::uint16_t>(v4, v5), interleave<std::uint16_t>(v6, v7);
  interleave<std::uint32_t>(v0, v2), interleave<std::uint32_t>(v1, v3);
  interleave<std::uint32_t>(v4, v6), interleave<std::uint32_t>(v5, v7);
  interleave<std::uint64_t>(v0, v4), interleave<std::uint64_t>(v2, v6);
  interleave<std::uint64_t>(v1, v5), interleave<std::uint64_t>(v3, v7);
  store(0, v0), store(1, v4), store(2, v2), store(3, v6);
  store(4, v1), store(5, v5), store(6, v3), store(7, v7);
}

// Eight words of a row and, in a wide vector, of the row eight below it.
HWY_INLINE WordVector load_pieces(const std::uint16_t* row, [[maybe_unused]] std::size_t stride) {
  const hn::FixedTag<std::uint16_t, 8> d;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::Combine(Words(), hn::LoadU(d, row + 8 * stride), hn::LoadU(d, row));
#else
  return hn::LoadU(d, row);
#endif
}

HWY_INLINE void store_pieces(WordVector v, std::uint16_t* row,
                             [[maybe_unused]] std::size_t stride) {
  const hn::FixedTag<std::uint16_t, 8> d;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  hn::Store(hn::LowerHalf(d, v), d, row);
  hn::Store(hn::UpperHalf(d, v), d, row + 8 * stride);
#else
  hn::Store(v, d, row);
#endif
}

}  // namespace einkorn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
#endif
