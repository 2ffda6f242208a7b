// Moves stretches of sound into the lanes of vectors, and back. Highway includes this once for each
// target, after highway.h.
#if defined(EINKORN_KERNELS_LANES_H) == defined(HWY_TARGET_TOGGLE)
#ifdef EINKORN_KERNELS_LANES_H
#undef EINKORN_KERNELS_LANES_H
#else
#define EINKORN_KERNELS_LANES_H
#endif

HWY_BEFORE_NAMESPACE();
namespace einkorn::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Samples = hn::CappedTag<float, 16>;
using SampleVector = hn::Vec<Samples>;

// Row r of `in` becomes column r of `out`.
HWY_INLINE void transpose_samples(const float* HWY_RESTRICT in, std::int64_t in_stride,
                                  std::int64_t rows, std::int64_t columns, float* HWY_RESTRICT out,
                                  std::int64_t out_stride) {
  std::int64_t done = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::FixedTag<float, 4> d;
  for (; rows % 4 == 0 && done + 4 <= columns; done += 4) {
    for (std::int64_t row = 0; row < rows; row += 4) {
      const auto load = [&](std::int64_t i)
                            HWY_ATTR { return hn::LoadU(d, in + (row + i) * in_stride + done); };
      const auto store = [&](std::int64_t i, auto values) HWY_ATTR {
        hn::StoreU(values, d, out + (done + i) * out_stride + row);
      };
      const auto a = hn::InterleaveLower(d, load(0), load(1)),
                 b = hn::InterleaveLower(d, load(2), load(3));
      const auto c = hn::InterleaveUpper(d, load(0), load(1)),
                 e = hn::InterleaveUpper(d, load(2), load(3));
      store(0, hn::ConcatLowerLower(d, b, a)), store(1, hn::ConcatUpperUpper(d, b, a));
      store(2, hn::ConcatLowerLower(d, e, c)), store(3, hn::ConcatUpperUpper(d, e, c));
    }
  }
#endif
  for (; done < columns; ++done) {
    for (std::int64_t row = 0; row < rows; ++row)
      out[done * out_stride + row] = in[row * in_stride + done];
  }
}

// Makes `count` vectors, of which lane j has the samples from first + j * step on.
HWY_INLINE void spread_over_lanes(const SoundSpan& in, std::int64_t first, std::int64_t step,
                                  std::int64_t count, float* out) {
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(Samples()));
  const std::int64_t size = std::ssize(in.values);
  first -= in.first;
  if (first >= 0 && first + (lanes - 1) * step + count <= size) {
    return transpose_samples(in.values.data() + first, step, lanes, count, out, lanes);
  }
  std::fill_n(out, count * lanes, 0.0F);
  for (std::int64_t lane = 0; lane < lanes; ++lane, first += step) {
    for (std::int64_t i = std::max<std::int64_t>(-first, 0); i < std::min(count, size - first); ++i)
      out[i * lanes + lane] = in.values[first + i];
  }
}

}  // namespace einkorn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
