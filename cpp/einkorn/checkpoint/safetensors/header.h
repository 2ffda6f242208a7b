// The start of a safetensors file: a little-endian uint64, and that many bytes of JSON which give
// each tensor's dtype, shape and place. The tensors follow in C order, with nothing between them.
#pragma once

#include "einkorn/checkpoint/reader.h"

namespace einkorn::checkpoint::safetensors {

inline constexpr std::uint64_t max_header_bytes = 100'000'000;
inline constexpr std::string_view metadata_name = "__metadata__";

struct TensorEntry {
  // Whether its elements lie two to a byte, the first in the low bits.
  bool is_packed() const { return dtype == DType::float4_e2m1fn; }
  // Throws if that is no whole number, or too large.
  std::uint64_t bytes() const;

  std::string name;
  DType dtype = DType::uint8;
  Indices shape{};
  std::uint64_t offset = 0;  // From the end of the JSON.
};

struct Header {
  std::vector<TensorEntry> tensors;
  Json metadata = Json::object();
  std::uint64_t size = 0;  // With its first eight bytes.
};

// Whether a file that begins with these bytes looks like one.
bool begins_header(std::string_view start, std::uint64_t file_size);
// Checks it against the whole file. Its errors do not name that.
Header read_header(const Object& file);

bool has_dtype(DType dtype);
// Sets the tensors' offsets, with wider dtypes first so that each is aligned, and returns the
// bytes.
std::string lay_out(std::vector<TensorEntry>& tensors, const Json& metadata);

}  // namespace einkorn::checkpoint::safetensors
