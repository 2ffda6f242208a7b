// Megatron's .idx, which is little-endian and has no padding: the magic, a version of 8 bytes, a
// byte for the dtype, and two counts of 8 bytes, S and D. Then come S lengths of 4 bytes, S offsets
// into the .bin and D bounds of documents of 8 bytes each, and perhaps S modes of one.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "einkorn/base/dtype.h"

namespace einkorn::tokens {

inline constexpr std::string_view megatron_magic{"MMIDIDX\0\0", 9};
inline constexpr std::uint64_t megatron_header_bytes = 34;
// By their codes, from 1.
inline constexpr std::array megatron_dtypes{DType::uint8,   DType::int8,  DType::int16,
                                            DType::int32,   DType::int64, DType::float64,
                                            DType::float32, DType::uint16};

// What the names of the pair begin with.
inline std::string megatron_stem(const std::string& key) {
  return key.ends_with(".bin") || key.ends_with(".idx") ? key.substr(0, key.size() - 4) : key;
}

}  // namespace einkorn::tokens
