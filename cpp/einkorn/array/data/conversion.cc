// Numbers are widened without loss, a block at a time, and then narrowed with one rounding.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "einkorn/array/data/data_type.h"
#include "einkorn/codec/bytes.h"

namespace einkorn::arrays {
namespace {

// A floating-point format of 16 bits or fewer.
struct SmallFloat {
  enum class Specials : std::uint8_t {
    ieee,
    nan_at_top,      // No infinity, and the largest magnitude is NaN.
    nan_at_minus_0,  // No infinity and no negative zero.
    powers_of_two,   // No sign, no mantissa and no zero.
  };

  static SmallFloat of(DType dtype) {
    switch (dtype) {
      case DType::float16:
        return {5, 10, 15, Specials::ieee};
      case DType::bfloat16:
        return {8, 7, 127, Specials::ieee};
      case DType::float8_e3m4:
        return {3, 4, 3, Specials::ieee};
      case DType::float8_e5m2:
        return {5, 2, 15, Specials::ieee};
      case DType::float8_e4m3fn:
        return {4, 3, 7, Specials::nan_at_top};
      case DType::float8_e4m3fnuz:
        return {4, 3, 8, Specials::nan_at_minus_0};
      case DType::float8_e4m3b11fnuz:
        return {4, 3, 11, Specials::nan_at_minus_0};
      case DType::float8_e5m2fnuz:
        return {5, 2, 16, Specials::nan_at_minus_0};
      default:
        return {8, 0, 127, Specials::powers_of_two};
    }
  }

  static double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
  }

  unsigned sign_bit() const { return 1U << (exponent_bits + mantissa_bits); }
  unsigned infinity_bits() const { return sign_bit() - (1U << mantissa_bits); }

  double decode(unsigned bits) const {
    const unsigned magnitude = bits & (sign_bit() - 1);
    const double sign = (bits & sign_bit()) != 0 ? -1 : 1;
    if (specials == Specials::ieee && magnitude >= infinity_bits()) {
      return std::copysign(magnitude == infinity_bits() ? HUGE_VAL : std::nan(""), sign);
    }
    if (specials == Specials::nan_at_minus_0 ? bits == sign_bit() : magnitude == sign_bit() - 1) {
      return std::nan("");
    }
    const auto exponent = static_cast<int>(magnitude >> mantissa_bits);
    if (specials == Specials::powers_of_two) return power_of_two(exponent - bias);
    const unsigned mantissa = magnitude & ((1U << mantissa_bits) - 1);
    return sign * (mantissa + (exponent > 0 ? 1U << mantissa_bits : 0)) *
           power_of_two(std::max(exponent, 1) - bias - mantissa_bits);
  }

  unsigned encode(double value) const {
    const std::uint64_t bits = std::bit_cast<std::uint64_t>(value) << 1 >> 1;
    const int dropped = 52 - mantissa_bits;
    const std::uint64_t rounded =
        ((bits + (std::uint64_t{1} << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped) -
        (static_cast<std::uint64_t>(1023 - bias) << mantissa_bits);
    const unsigned sign = std::signbit(value) ? sign_bit() : 0;
    // Most numbers lie well inside the range, where only the mantissa has to be rounded.
    if (specials != Specials::powers_of_two && rounded > 1U << mantissa_bits &&
        rounded < infinity_bits()) {
      return sign | static_cast<unsigned>(rounded);
    }
    return encode_at_edge(value, sign);
  }

  unsigned encode_at_edge(double value, unsigned sign) const {
    const auto biased = static_cast<int>(std::bit_cast<std::uint64_t>(value) >> 52 & 0x7ff);
    const bool powers = specials == Specials::powers_of_two;
    const int exponent = std::max(biased - 1023, (powers ? 0 : 1) - bias);
    unsigned magnitude = sign_bit();
    if (exponent < 200) {
      // Rounding up may carry into the exponent, which is just what is wanted.
      const double scaled = std::abs(value) * power_of_two(mantissa_bits - exponent);
      const auto units = static_cast<int>(std::nearbyint(scaled));
      magnitude = std::max(0, (exponent + bias - 1) * (1 << mantissa_bits) + units);
    }
    if (powers) return value > 0 ? std::min(magnitude, 255U) : 255;
    if (specials == Specials::nan_at_top) return sign | std::min(magnitude, sign_bit() - 1);
    if (specials == Specials::nan_at_minus_0) {
      if (magnitude >= sign_bit()) return sign_bit();
      return magnitude == 0 ? 0 : sign | magnitude;
    }
    if (std::isnan(value)) return sign | infinity_bits() | 1U << (mantissa_bits - 1);
    return sign | std::min(magnitude, infinity_bits());
  }

  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;
};

// Calls visit(T{}) with the C++ type of a real dtype, or of a complex one's parts.
template <typename Visit>
bool visit_builtin(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::boolean:
      visit(bool{});
      break;
    case DType::int8:
      visit(std::int8_t{});
      break;
    case DType::int16:
      visit(std::int16_t{});
      break;
    case DType::int32:
      visit(std::int32_t{});
      break;
    case DType::int64:
      visit(std::int64_t{});
      break;
    case DType::uint8:
      visit(std::uint8_t{});
      break;
    case DType::uint16:
      visit(std::uint16_t{});
      break;
    case DType::uint32:
      visit(std::uint32_t{});
      break;
    case DType::uint64:
      visit(std::uint64_t{});
      break;
    case DType::float32:
    case DType::complex64:
      visit(float{});
      break;
    case DType::float64:
    case DType::complex128:
      visit(double{});
      break;
    default:
      return false;
  }
  return true;
}

template <typename To, typename Wide>
To narrow(Wide value) {
  if constexpr (std::is_floating_point_v<Wide> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    if (value >= 0x1p64) return static_cast<To>(UINT64_MAX);
    if (value >= 0x1p63) return static_cast<To>(static_cast<std::uint64_t>(value));
    return static_cast<To>(value > -0x1p63 ? static_cast<std::int64_t>(value) : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

// The compiler vectorizes only a loop whose step it knows.
template <typename T, typename Body>
void for_each_step(std::size_t count, std::size_t step, Body body) {
  if (step == sizeof(T)) {
    for (std::size_t i = 0; i < count; ++i) body(i, i * sizeof(T));
  } else if constexpr (std::is_floating_point_v<T>) {
    for (std::size_t i = 0; i < count; ++i) body(i, i * step);
  }
}

// Of a complex number this reads the real part.
template <typename Wide>
void widen_block(DType from, const std::uint8_t* input, std::span<Wide> wide) {
  const std::size_t step = dtype_size(from);
  const bool builtin = visit_builtin(from, [&]<typename T>(T) {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
    for_each_step<T>(wide.size(), step, [&](std::size_t i, std::size_t at) {
      wide[i] = narrow<Wide>(static_cast<T>(load_little<Stored>(input + at)));
    });
  });
  if (builtin) return;
  const SmallFloat format = SmallFloat::of(from);
  for (std::size_t i = 0; i < wide.size(); ++i) {
    wide[i] = narrow<Wide>(
        format.decode(step == 1 ? input[i] : load_little<std::uint16_t>(input + 2 * i)));
  }
}

template <typename Wide>
void narrow_block(std::span<Wide> wide, DType to, std::uint8_t* output) {
  const std::size_t step = dtype_size(to);
  const bool builtin = visit_builtin(to, [&]<typename T>(T) {
    if (step != sizeof(T)) std::memset(output, 0, step * wide.size());
    for_each_step<T>(wide.size(), step, [wide, output](std::size_t i, std::size_t at) {
      const T value = narrow<T>(wide[i]);
      std::memcpy(output + at, &value, sizeof value);
    });
  });
  if (builtin) return;
  const SmallFloat format = SmallFloat::of(to);
  for (std::size_t i = 0; i < wide.size(); ++i) {
    const unsigned bits = format.encode(static_cast<double>(wide[i]));
    output[i * step] = static_cast<std::uint8_t>(bits);
    if (step == 2) output[i * step + 1] = static_cast<std::uint8_t>(bits >> 8);
  }
}

template <typename Wide>
void convert_through(DType from, const std::uint8_t* input, DType to, std::uint8_t* output,
                     std::size_t count) {
  std::array<Wide, 512> block;
  for (std::size_t done = 0; done < count; done += block.size()) {
    const std::span wide(block.data(), std::min(block.size(), count - done));
    widen_block(from, input + done * dtype_size(from), wide);
    narrow_block(wide, to, output + done * dtype_size(to));
  }
}

// The commonest change to a model's weights, in a form that the compiler vectorizes.
void float_to_bfloat(const std::uint8_t* input, std::uint8_t* output, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    const auto bits = load_little<std::uint32_t>(input + 4 * i);
    const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    const auto half = static_cast<std::uint16_t>(
        (is_nan ? (bits & 0x80000000) | 0x7fc00000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    std::memcpy(output + 2 * i, &half, 2);
  }
}

void bfloat_to_float(const std::uint8_t* input, std::uint8_t* output, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint32_t bits = std::uint32_t{load_little<std::uint16_t>(input + 2 * i)} << 16;
    std::memcpy(output + 4 * i, &bits, 4);
  }
}

}  // namespace

void convert_numbers(DType from, const std::uint8_t* input, DType to, std::uint8_t* output,
                     std::size_t count) {
  if (from == to) {
    std::copy_n(input, count * dtype_size(from), output);
  } else if (from == DType::float32 && to == DType::bfloat16) {
    float_to_bfloat(input, output, count);
  } else if (from == DType::bfloat16 && to == DType::float32) {
    bfloat_to_float(input, output, count);
  } else if (to == DType::bfloat16 && is_integer(from) && dtype_size(from) <= 2) {
    std::array<std::uint8_t, 4096> floats;
    for (std::size_t done = 0; done < count; done += floats.size() / 4) {
      const std::size_t part = std::min(floats.size() / 4, count - done);
      convert_numbers(from, input + done * dtype_size(from), DType::float32, floats.data(), part);
      float_to_bfloat(floats.data(), output + 2 * done, part);
    }
  } else if (is_integer(from) && dtype_size(from) <= 2) {
    convert_through<std::int32_t>(from, input, to, output, count);
  } else if (from == DType::complex64 && to == DType::complex128) {
    convert_through<double>(DType::float32, input, DType::float64, output, 2 * count);
  } else if (from == DType::complex128 && to == DType::complex64) {
    convert_through<double>(DType::float64, input, DType::float32, output, 2 * count);
  } else if (from == DType::uint64) {
    convert_through<std::uint64_t>(from, input, to, output, count);
  } else if (is_integer(from)) {
    convert_through<std::int64_t>(from, input, to, output, count);
  } else {
    convert_through<double>(from, input, to, output, count);
  }
}

}  // namespace einkorn::arrays
