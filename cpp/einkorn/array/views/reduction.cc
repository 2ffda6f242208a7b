#include "einkorn/array/views/reduction.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>

#include "einkorn/base/threads.h"

namespace einkorn::arrays {
namespace {

// The windows along one dimension, in the positions of the data.
struct Windows {
  Index begin(Index i) const { return std::max<Index>(0, i * factor - lead); }
  Index end(Index i) const { return std::min(length, (i + 1) * factor - lead); }

  Index count;
  Index factor;
  Index lead;  // How much of the first lies before the data.
  Index length;
};

// Rounded to the nearest, and a half to the even.
template <typename Sum>
Sum rounded_mean(Sum sum, Sum count) {
  const Sum size = sum < 0 ? -sum : sum;
  const auto narrow = static_cast<std::uint64_t>(count);
  Sum mean = std::has_single_bit(narrow) ? size >> std::countr_zero(narrow) : size / count;
  mean += 2 * (size - mean * count) + (mean & 1) > count ? 1 : 0;
  return sum < 0 ? -mean : mean;
}

// Folds the rows into one, which the compiler vectorizes, and then each window of that. `finisher`
// takes the elements in a window, and gives the function that makes a result of its total.
template <typename Total, typename T, typename Fold, typename Finisher>
void fold_rows(std::span<const T* const> rows, const Windows windows, T* __restrict out, Fold fold,
               Finisher finisher) {
  thread_local std::vector<Total> totals;
  totals.assign(rows[0], rows[0] + windows.length);
  Total* const __restrict total = totals.data();
  for (const T* row : rows.subspan(1)) {
    for (Index i = 0; i < windows.length; ++i) total[i] = fold(total[i], row[i]);
  }
  const Index pairs = windows.factor == 2 && windows.lead == 0 ? windows.length / 2 : 0;
  const auto finish_pair = finisher(2 * std::ssize(rows));
  for (Index i = 0; i < pairs; ++i) {
    out[i] = static_cast<T>(finish_pair(fold(total[2 * i], total[2 * i + 1])));
  }
  for (Index i = pairs; i < windows.count; ++i) {
    const Index begin = windows.begin(i);
    const Index end = windows.end(i);
    Total result = total[begin];
    for (Index at = begin + 1; at < end; ++at) result = fold(result, total[at]);
    out[i] = static_cast<T>(finisher((end - begin) * std::ssize(rows))(result));
  }
}

// Adds a window's elements in C order, so that the rounding does not depend on the block's shape.
template <typename T>
void average_floats(std::span<const T* const> rows, const Windows windows, T* __restrict out) {
  thread_local std::vector<double> sums;
  sums.assign(windows.count, -0.0);
  double* const __restrict sum = sums.data();
  const Index pairs = windows.factor == 2 && windows.lead == 0 ? windows.length / 2 : 0;
  for (const T* row : rows) {
    for (Index i = 0; i < pairs; ++i) sum[i] = sum[i] + row[2 * i] + row[2 * i + 1];
    if (windows.factor == 1) {
      for (Index i = 0; i < windows.count; ++i) sum[i] += row[i];
      continue;
    }
    for (Index i = pairs; i < windows.count; ++i) {
      for (Index at = windows.begin(i), end = windows.end(i); at < end; ++at) sum[i] += row[at];
    }
  }
  const auto depth = static_cast<double>(rows.size());
  for (Index i = 0; i < pairs; ++i) out[i] = static_cast<T>(sum[i] / (2 * depth));
  for (Index i = pairs; i < windows.count; ++i) {
    const auto width = static_cast<double>(windows.end(i) - windows.begin(i));
    out[i] = static_cast<T>(sum[i] / (width * depth));
  }
}

template <typename Sum, typename T>
void average_rows(std::span<const T* const> rows, const Windows& windows, T* out) {
  const auto add = [](Sum a, Sum b) { return a + b; };
  if (windows.factor == 2 && std::has_single_bit(rows.size())) {
    // Each count is a power of two, so that this needs no division and no branch.
    fold_rows<Sum>(rows, windows, out, add, [](Index count) {
      const int shift = std::countr_zero(static_cast<std::uint64_t>(count));
      const Sum odd = count > 1 ? 1 : 0;
      const Sum bias = static_cast<Sum>(count / 2) - odd;
      return [=](Sum sum) { return (sum + bias + (sum >> shift & odd)) >> shift; };
    });
  } else {
    fold_rows<Sum>(rows, windows, out, add, [](Index count) {
      return [count](Sum sum) { return rounded_mean(sum, static_cast<Sum>(count)); };
    });
  }
}

// NaN comes after every number, so that the order is a real one.
template <typename T>
bool comes_before(T a, T b) {
  return a < b || (b != b && a == a);  // NOLINT(misc-redundant-expression)
}

template <typename T>
void sort_window(std::span<T> values) {
  if (values.size() > 16) return std::sort(values.begin(), values.end(), comes_before<T>);
  // With no branch to guess wrong, this is the quicker for a few.
  for (std::size_t i = 1; i < values.size(); ++i) {
    T moving = values[i];
    for (std::size_t j = 0; j < i; ++j) {
      const T here = values[j];
      const bool stays = !comes_before(moving, here);
      values[j] = stays ? here : moving;
      moving = stays ? moving : here;
    }
    values[i] = moving;
  }
}

template <typename T>
T commonest_of_sorted(std::span<T> values) {
  std::size_t best = 0;
  for (std::size_t i = 1, run = 1, longest = 1; i < values.size(); ++i) {
    run = comes_before(values[i - 1], values[i]) ? 1 : run + 1;
    best = run > longest ? i : best;
    longest = std::max(run, longest);
  }
  return values[best];
}

template <typename T>
void reduce_rows(Reduction reduction, std::span<const T* const> rows, const Windows& windows,
                 T* out) {
  const auto same = [](Index /*count*/) { return std::identity(); };
  if (reduction == Reduction::min) {
    return fold_rows<T>(
        rows, windows, out, [](T a, T b) { return comes_before(b, a) ? b : a; }, same);
  }
  if (reduction == Reduction::max) {
    // NOLINTNEXTLINE(misc-redundant-expression): NaN is passed over.
    return fold_rows<T>(rows, windows, out, [](T a, T b) { return a < b || a != a ? b : a; }, same);
  }
  const Index most = std::ssize(rows) * std::min(windows.factor, windows.length);
  if (reduction == Reduction::mean) {
    if constexpr (std::is_floating_point_v<T>) {
      return average_floats(rows, windows, out);
    } else if constexpr (sizeof(T) == 8) {
      return average_rows<__int128>(rows, windows, out);
    } else {
      if (sizeof(T) <= 2 && most <= 1 << 14) return average_rows<std::int32_t>(rows, windows, out);
      return average_rows<std::int64_t>(rows, windows, out);
    }
  }
  std::vector<T> gathered(most);
  for (Index i = 0; i < windows.count; ++i) {
    std::size_t count = 0;
    bool differ = false;
    for (Index at = windows.begin(i), end = windows.end(i); at < end; ++at) {
      for (const T* row : rows) {
        gathered[count++] = row[at];
        differ |= row[at] != gathered[0];
      }
    }
    const std::span values(gathered.data(), differ ? count : 1);
    sort_window(values);
    out[i] = reduction == Reduction::mode ? commonest_of_sorted(values)
                                          : values[(values.size() - 1) / 2];
  }
}

class Reducer {
 public:
  Reducer(const IndexDomain& source, const IndexDomain& target, const Indices& factors,
          Reduction reduction)
      : shape_(shape_of(target)), reduction_(reduction) {
    for (std::size_t i = 0; i < source.size(); ++i) {
      const Interval from = source[i].bounds;
      windows_.push_back(
          {shape_[i], factors[i], from.min - target[i].bounds.min * factors[i], from.size()});
    }
    // A last dimension of one element would leave nothing to vectorize.
    while (windows_.size() > 1 && windows_.back().length == 1) windows_.pop_back();
    if (windows_.empty()) windows_.push_back({1, 1, 0, 1});
  }

  NdArray reduce(const NdArray& data) const {
    if (data.dtype.is_complex() && reduction_ == Reduction::mean) return reduce_parts(data);
    if (!data.dtype.is_number() || data.dtype.is_complex()) return reduce_ranks(data);
    switch (data.dtype.number) {
      case DType::boolean:
      case DType::uint8:
        return reduce_as<std::uint8_t>(data);
      case DType::uint16:
        return reduce_as<std::uint16_t>(data);
      case DType::uint32:
        return reduce_as<std::uint32_t>(data);
      case DType::uint64:
        return reduce_as<std::uint64_t>(data);
      case DType::int8:
        return reduce_through(data, DType::int16);
      case DType::int16:
        return reduce_as<std::int16_t>(data);
      case DType::int32:
        return reduce_as<std::int32_t>(data);
      case DType::int64:
        return reduce_as<std::int64_t>(data);
      case DType::float32:
        return reduce_as<float>(data);
      case DType::float64:
        return reduce_as<double>(data);
      default:
        return reduce_through(data, DType::float64);
    }
  }

 private:
  NdArray reduce_through(const NdArray& data, DType wider) const {
    return reduce(data.copy_as(DataType::of(wider))).copy_as(data.dtype);
  }

  NdArray reduce_parts(const NdArray& data) const {
    const DataType real = DataType::of(data.dtype.size == 8 ? DType::float32 : DType::float64);
    NdArray result = NdArray::allocate(data.dtype, shape_);
    for (const Index offset : {Index{0}, static_cast<Index>(real.size)}) {
      NdArray from = data.view(offset, data.shape, data.strides);
      NdArray to = result.view(offset, result.shape, result.strides);
      from.dtype = to.dtype = real;
      to.assign(reduce(from.copy()));
    }
    return result;
  }

  // For elements that are no real numbers: each stands as its rank among the values.
  NdArray reduce_ranks(const NdArray& data) const {
    const std::size_t size = data.dtype.size;
    std::map<Json, std::vector<std::size_t>> places;
    for (std::size_t i = 0, count = data.count(); i < count; ++i) {
      places[element_to_json(data.dtype, data.data() + i * size)].push_back(i);
    }
    const NdArray ranks = NdArray::allocate(DataType::of(DType::int64), data.shape);
    std::vector<std::size_t> firsts;
    for (const auto& [value, all] : places) {
      for (const std::size_t i : all)
        reinterpret_cast<Index*>(ranks.data())[i] = std::ssize(firsts);
      firsts.push_back(all[0]);
    }
    const NdArray chosen = reduce(ranks);
    NdArray result = NdArray::allocate(data.dtype, shape_);
    for (std::size_t i = 0, count = result.count(); i < count; ++i) {
      const std::size_t first = firsts[reinterpret_cast<const Index*>(chosen.data())[i]];
      std::copy_n(data.data() + first * size, size, result.data() + i * size);
    }
    result.keep_text_of(data);
    return result;
  }

  // The positions of the data's rows that go into a row of the result.
  void find_rows(Index number, Indices& rows) const {
    rows = {0};
    Index stride = windows_.back().length;
    for (std::size_t dim = windows_.size() - 1; dim-- > 0; stride *= windows_[dim].length) {
      const Windows& windows = windows_[dim];
      const Index place = number % windows.count;
      number /= windows.count;
      const std::size_t inner = rows.size();
      for (std::size_t i = 0; i < inner; ++i) rows[i] += windows.begin(place) * stride;
      for (Index step = 1; step < windows.end(place) - windows.begin(place); ++step) {
        for (std::size_t i = 0; i < inner; ++i) rows.push_back(rows[i] + step * stride);
      }
    }
  }

  template <typename T>
  NdArray reduce_as(const NdArray& data) const {
    NdArray result = NdArray::allocate(data.dtype, shape_);
    const Windows& last = windows_.back();
    const auto count = static_cast<Index>(result.count()) / last.count;
    const Index run = std::max<Index>(1, 8192 / last.count);
    parallel_for(ceil_divide(count, run), [&](std::size_t part) {
      Indices positions;
      std::vector<const T*> rows;
      const Index first = static_cast<Index>(part) * run;
      for (Index i = first; i < std::min(count, first + run); ++i) {
        find_rows(i, positions);
        rows.clear();
        for (const Index at : positions)
          rows.push_back(reinterpret_cast<const T*>(data.data()) + at);
        reduce_rows<T>(reduction_, rows, last,
                       reinterpret_cast<T*>(result.data()) + i * last.count);
      }
    });
    return result;
  }

  Indices shape_;
  Reduction reduction_;
  std::vector<Windows> windows_;
};

}  // namespace

Reduction reduction_named(const std::string& method) {
  const auto* name = std::ranges::find(reduction_names, method);
  if (name == std::end(reduction_names))
    refuse_json("the method", method, "stride, mean, min, max, median or mode");
  return static_cast<Reduction>(name - reduction_names);
}

IndexDomain downsampled_domain(IndexDomain domain, const Indices& factors, Reduction reduction) {
  for (std::size_t i = 0; i < factors.size(); ++i) {
    Interval& bounds = domain[i].bounds;
    const bool is_empty = bounds.empty();
    if (bounds.min != -infinity) {
      bounds.min =
          (reduction == Reduction::stride ? ceil_divide : floor_divide)(bounds.min, factors[i]);
    }
    if (bounds.max != infinity)
      bounds.max = is_empty ? bounds.min - 1 : floor_divide(bounds.max, factors[i]);
  }
  return domain;
}

bool can_reduce(const DataType& dtype, Reduction reduction) {
  return reduction == Reduction::stride || reduction == Reduction::mode ||
         (dtype.is_number() && (!dtype.is_complex() || reduction == Reduction::mean));
}

NdArray reduce_windows(const NdArray& data, const IndexDomain& source, const IndexDomain& target,
                       const Indices& factors, Reduction reduction) {
  return Reducer(source, target, factors, reduction).reduce(data);
}

}  // namespace einkorn::arrays
