#include "einkorn/codec/numbers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <type_traits>

#include "einkorn/codec/bytes.h"

namespace einkorn {
namespace {

// A floating-point format of 16 bits or fewer.
struct SmallFloat {
  enum class Specials : std::uint8_t {
    ieee,
    nan_at_top,      // No infinity, and the largest magnitude is NaN.
    nan_at_minus_0,  // No infinity and no negative zero.
    powers_of_two,   // No sign, no mantissa and no zero.
    none,            // No infinity and no NaN.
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
      case DType::float4_e2m1fn:
        return {2, 1, 1, Specials::none};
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
    const double sign = bits >= sign_bit() ? -1 : 1;
    if (specials == Specials::ieee && magnitude >= infinity_bits()) {
      return std::copysign(magnitude == infinity_bits() ? HUGE_VAL : std::nan(""), sign);
    }
    const bool is_nan =
        specials == Specials::nan_at_minus_0 ? bits == sign_bit() : magnitude == sign_bit() - 1;
    if (is_nan && specials != Specials::none) return std::nan("");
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
    if (specials == Specials::none && std::isnan(value)) return sign ^ sign_bit();
    if (specials == Specials::nan_at_top || specials == Specials::none)
      return sign | std::min(magnitude, sign_bit() - 1);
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

bool is_small_float(DType dtype) {
  return dtype == DType::float16 || (dtype >= DType::bfloat16 && !is_small_integer(dtype));
}
bool is_complex(DType dtype) { return dtype == DType::complex64 || dtype == DType::complex128; }
DType part_type(DType complex) {
  return complex == DType::complex64 ? DType::float32 : DType::float64;
}

// Calls visit(T{}) with the C++ type of a dtype that is neither of those.
template <typename Visit>
void visit_builtin(DType dtype, Visit visit) {
  // clang-format off
  switch (dtype) {
    case DType::int8: return visit(std::int8_t{});
    case DType::int16: return visit(std::int16_t{});
    case DType::int32: return visit(std::int32_t{});
    case DType::int64: return visit(std::int64_t{});
    case DType::uint8: return visit(std::uint8_t{});
    case DType::uint16: return visit(std::uint16_t{});
    case DType::uint32: return visit(std::uint32_t{});
    case DType::uint64: return visit(std::uint64_t{});
    case DType::float32: return visit(float{});
    case DType::float64: return visit(double{});
    default: return visit(bool{});
  }
  // clang-format on
}

// The stride counts numbers. The compiler vectorizes only a loop whose stride it knows.
template <typename From, std::size_t InputStride = 1, typename Change>
void change_each(const std::uint8_t* input, std::uint8_t* output, std::size_t count,
                 Change change) {
  using Stored = std::conditional_t<std::is_same_v<From, bool>, std::uint8_t, From>;
  for (std::size_t i = 0; i < count; ++i) {
    const auto value =
        change(static_cast<From>(load_little<Stored>(input + i * InputStride * sizeof(From))));
    std::memcpy(output + i * sizeof value, &value, sizeof value);
  }
}

template <typename To, typename From>
To wrap_float(From value) {
  if (value >= From{0x1p64}) return static_cast<To>(UINT64_MAX);
  if (value >= From{0x1p63}) return static_cast<To>(static_cast<std::uint64_t>(value));
  return static_cast<To>(value > From{-0x1p63} ? static_cast<std::int64_t>(value) : INT64_MIN);
}

template <typename To, typename From>
To clamp_float(From value) {
  using Limits = std::numeric_limits<To>;
  if (value >= static_cast<From>(Limits::max())) return Limits::max();
  if (value <= static_cast<From>(Limits::min())) return Limits::min();
  return std::isnan(value) ? 0 : static_cast<To>(value);
}

template <typename From, typename To>
void convert_builtin(const std::uint8_t* input, std::uint8_t* output, std::size_t count,
                     Overflow overflow) {
  if constexpr (!std::is_floating_point_v<From> || !std::is_integral_v<To> ||
                std::is_same_v<To, bool>) {
    change_each<From>(input, output, count, [](From value) { return static_cast<To>(value); });
  } else if (overflow == Overflow::clamp) {
    change_each<From>(input, output, count, [](From value) { return clamp_float<To>(value); });
  } else {
    change_each<From>(input, output, count, [](From value) { return wrap_float<To>(value); });
  }
}

// Between complex numbers and their real parts.
template <typename Part>
void convert_parts(bool is_to_complex, const std::uint8_t* input, std::uint8_t* output,
                   std::size_t count) {
  if (!is_to_complex) return change_each<Part, 2>(input, output, count, std::identity());
  change_each<Part>(input, output, count, [](Part real) { return std::array<Part, 2>{real, 0}; });
}

template <typename Bits>
void convert_small(DType from, const std::uint8_t* input, DType to, std::uint8_t* output,
                   std::size_t count) {
  const SmallFloat format = SmallFloat::of(from == DType::float64 ? to : from);
  if (from == DType::float64) {
    change_each<double>(input, output, count,
                        [format](double value) { return static_cast<Bits>(format.encode(value)); });
  } else {
    change_each<Bits>(input, output, count, [format](Bits bits) { return format.decode(bits); });
  }
}

// Integers wrap, and floats stop at the ends of the range.
void convert_small_integers(DType from, const std::uint8_t* input, DType to, std::uint8_t* output,
                            std::size_t count) {
  const int half = (is_small_integer(from) ? from : to) == DType::int2 ? 2 : 8;
  const auto low_bits = [half](int value) {
    return static_cast<std::uint8_t>(value & (2 * half - 1));
  };
  if (from == DType::float64) {
    change_each<double>(input, output, count, [=](double value) {
      return low_bits(
          std::isnan(value) ? 0 : static_cast<int>(std::clamp<double>(value, -half, half - 1)));
    });
  } else if (from == DType::int8) {
    change_each<std::uint8_t>(input, output, count, low_bits);
  } else {
    change_each<std::uint8_t>(input, output, count, [=](int bits) {
      return static_cast<std::int8_t>((low_bits(bits) ^ half) - half);
    });
  }
}

// For two dtypes with no conversion of their own: one between them that adds no rounding.
DType dtype_between(DType from, DType to) {
  if (is_small_integer(from) || (is_small_integer(to) && is_integer(from))) return DType::int8;
  if (is_complex(from)) return part_type(from);
  if (is_complex(to)) return part_type(to);
  const bool is_short_integer = is_integer(from) && dtype_size(from) <= 2;
  return to == DType::bfloat16 && is_short_integer ? DType::float32 : DType::float64;
}

// The commonest change to a model's weights, in a form that the compiler vectorizes.
std::uint16_t round_to_bfloat(std::uint32_t bits) {
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  return (is_nan ? (bits & 0x80000000) | 0x7fc00000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace

void convert_numbers(DType from, const std::uint8_t* input, DType to, std::uint8_t* output,
                     std::size_t count, Overflow overflow) {
  const auto is_builtin = [](DType dtype) {
    return dtype <= DType::float64 && dtype != DType::float16;
  };
  const auto are = [&](DType a, DType b) {
    return (from == a && to == b) || (from == b && to == a);
  };
  const DType small = is_small_float(from) ? from : to;
  if (from == to) {
    std::copy_n(input, count * dtype_size(from), output);
  } else if (is_builtin(from) && is_builtin(to)) {
    visit_builtin(from, [&]<typename From>(From) {
      visit_builtin(
          to, [&]<typename To>(To) { convert_builtin<From, To>(input, output, count, overflow); });
    });
  } else if (from == DType::float32 && to == DType::bfloat16) {
    change_each<std::uint32_t>(input, output, count,
                               [](auto bits) { return round_to_bfloat(bits); });
  } else if (from == DType::bfloat16 && to == DType::float32) {
    change_each<std::uint16_t>(input, output, count, [](std::uint32_t bits) { return bits << 16; });
  } else if (is_small_integer(from)
                 ? to == DType::int8
                 : is_small_integer(to) && (from == DType::int8 || from == DType::float64)) {
    convert_small_integers(from, input, to, output, count);
  } else if (is_small_float(small) && are(small, DType::float64)) {
    (dtype_size(small) == 1 ? convert_small<std::uint8_t>
                            : convert_small<std::uint16_t>)(from, input, to, output, count);
  } else if (are(DType::complex64, DType::complex128)) {
    convert_numbers(part_type(from), input, part_type(to), output, 2 * count);
  } else if (are(DType::complex64, DType::float32)) {
    convert_parts<float>(is_complex(to), input, output, count);
  } else if (are(DType::complex128, DType::float64)) {
    convert_parts<double>(is_complex(to), input, output, count);
  } else {
    constexpr std::size_t block_size = 512;
    std::array<std::uint8_t, block_size * sizeof(double)> block;
    const DType between = dtype_between(from, to);
    for (std::size_t done = 0; done < count; done += block_size) {
      const std::size_t part = std::min(block_size, count - done);
      convert_numbers(from, input + done * dtype_size(from), between, block.data(), part);
      convert_numbers(between, block.data(), to, output + done * dtype_size(to), part, overflow);
    }
  }
}

}  // namespace einkorn
