#include "einkorn/record/tokens/token_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "einkorn/base/interpreter.h"
#include "einkorn/base/text.h"
#include "einkorn/codec/integers.h"
#include "einkorn/record/file_stream.h"
#include "einkorn/record/format.h"
#include "einkorn/record/tokens/megatron.h"

namespace einkorn::tokens {
namespace {

constexpr std::uint32_t llm_c_narrow = 20240520;
constexpr std::uint32_t llm_c_wide = 20240801;

Buffer start_of(const Object& file, std::uint64_t count) {
  return file.read(0, std::min(file.size(), count));
}

bool is_llm_c(std::string_view start) {
  const std::uint32_t magic = start.size() < 4 ? 0 : load_little<std::uint32_t>(start.data());
  return magic == llm_c_narrow || magic == llm_c_wide;
}

struct FlatHeader {
  std::uint64_t bytes;
  DType dtype;
  std::uint64_t tokens;
};

FlatHeader read_llm_c_header(const Object& file) {
  const Buffer start = start_of(file, 12);
  ByteReader reader(start.view());
  const bool is_wide = reader.little<std::uint32_t>() == llm_c_wide;
  if (const auto version = reader.little<std::uint32_t>(); version != (is_wide ? 7 : 1)) {
    throw UnsupportedError(fmt::format("it is llm.c's file in the unknown version {}", version));
  }
  return {1024, is_wide ? DType::uint32 : DType::uint16, reader.little<std::uint32_t>()};
}

// What stands between the two brackets after a key of a .npy file's header.
std::string_view npy_value(std::string_view header, std::string_view key, char open, char close) {
  const std::size_t name = header.find(key);
  const std::size_t begin = header.find(open, header.find(':', name));
  const std::size_t end = begin == std::string_view::npos ? begin : header.find(close, begin + 1);
  if (end == std::string_view::npos)
    throw CorruptDataError(fmt::format("its header has no {}", key));
  return trim(header.substr(begin + 1, end - begin - 1));
}

FlatHeader read_npy_header(const Object& file) {
  const Buffer start = start_of(file, 64 << 10);
  ByteReader reader(start.view());
  const bool is_first_version = reader.take(8)[6] == 1;
  const std::string_view header = reader.take(is_first_version ? reader.little<std::uint16_t>()
                                                               : reader.little<std::uint32_t>());
  const std::string_view type = npy_value(header, "descr", '\'', '\'');
  const std::string_view shape = npy_value(header, "shape", '(', ')');
  std::optional<DType> dtype;
  if (type.size() == 3 && type[0] != '>' && (type[1] == 'u' || type[1] == 'i')) {
    dtype = find_dtype(fmt::format("{}int{}", type[1] == 'u' ? "u" : "", 8 * (type[2] - '0')));
  }
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(shape.data(), shape.data() + shape.size(), count);
  if (!dtype || error != std::errc() || shape.substr(end - shape.data()) != ",") {
    throw UnsupportedError(fmt::format(
        "it holds an array of {} and the shape {}, and not one axis of little-endian integers",
        quote(type), quote(shape)));
  }
  return {start.size() - reader.rest().size(), *dtype, count};
}

// Bare tokens may begin as a compressed file does, so its name must say so too.
bool is_compressed(std::string_view name, std::string_view start) {
  const std::string ending = lower_case(name.substr(name.rfind('.') + 1));
  return detect_stream_codec(start) != StreamCodec::none &&
         (ending == "gz" || ending == "zst" || ending == "zstd");
}

FlatHeader read_flat_header(const Object& file, std::string_view name, std::optional<DType> dtype) {
  const Buffer start = start_of(file, 12);
  if (is_compressed(name, start.view())) throw UnsupportedError("it is compressed; decompress it");
  if (start.view().starts_with(git_lfs_pointer))
    throw CorruptDataError("it has no tokens: " + guess_format(start.view()));
  if (start.view().starts_with("\x93NUMPY")) return read_npy_header(file);
  if (is_llm_c(start.view())) return read_llm_c_header(file);
  if (dtype) return {0, *dtype, file.size() / dtype_size(*dtype)};
  throw InvalidArgumentError(fmt::format(
      "it has no header and no .idx beside it ({}). If it holds bare tokens, pass their "
      "dtype",
      guess_format(start.view())));
}

template <typename T>
void find_ends(std::string_view piece, std::uint64_t at, T eos, std::vector<std::uint64_t>& ends) {
  for (std::size_t i = 0; i < piece.size(); i += sizeof(T)) {
    if (load_little<T>(piece.data() + i) == eos) ends.push_back(at + i + sizeof(T));
  }
}

std::vector<std::uint64_t> split_after(std::int64_t eos, const PinnedFile& file,
                                       const FlatHeader& header, std::uint64_t end) {
  std::vector<std::uint64_t> starts{header.bytes};
  FileStream stream({std::shared_ptr<void>(), &file}, StreamCodec::none, header.bytes, end);
  for (std::uint64_t at = header.bytes; at < end;) {
    check_interrupt();
    const std::string_view piece = stream.next();
    with_integer_type(header.dtype, [&](auto zero) {
      find_ends(piece, at, static_cast<decltype(zero)>(eos), starts);
    });
    at += piece.size();
  }
  if (starts.back() < end) starts.push_back(end);
  return starts;
}

// A server may refuse to say that a file is missing.
bool has_file(const Location& location) try {
  return location.store->open(location.key) != nullptr;
} catch (const PermissionDeniedError&) {
  if (!location.store->is_remote()) throw;
  return false;
}

}  // namespace

bool starts_token_file(std::string_view start) {
  return start.starts_with(megatron_magic) || is_llm_c(start);
}

TokenFile::TokenFile(const Location& location, const TokenOptions& options) {
  const std::string stem = megatron_stem(location.key);
  const Location index{location.store, stem + ".idx"};
  const Location data{location.store, stem + ".bin"};
  const bool is_own_file = stem == location.key && has_file(location);
  if (!is_own_file && (index.key == location.key || has_file(index))) {
    open_pair(index, data);
    if (options.eos) throw InvalidArgumentError("`eos` is for flat files, and this has an .idx");
  } else {
    data_ = std::make_unique<PinnedFile>(location);
    open_flat(options);
  }
  if (options.dtype.value_or(dtype_) != dtype_) {
    throw InvalidArgumentError(fmt::format("its tokens are {}, and not {}", dtype_name(dtype_),
                                           dtype_name(options.dtype.value_or(dtype_))));
  }
}

void TokenFile::open_pair(const Location& index, const Location& data) {
  index_ = std::make_unique<PinnedFile>(index);
  const ObjectPtr file = index_->get();
  const Buffer header = start_of(*file, megatron_header_bytes);
  if (header.size() < megatron_header_bytes || !header.view().starts_with(megatron_magic)) {
    throw CorruptDataError("its .idx is cut, or is not Megatron's: " + guess_format(header.view()));
  }
  ByteReader reader(header.view().substr(megatron_magic.size()));
  if (const auto version = reader.little<std::uint64_t>(); version != 1) {
    throw UnsupportedError(fmt::format("its .idx has the unknown version {}", version));
  }
  const std::size_t code = reader.byte();
  if (code < 1 || code > megatron_dtypes.size() || !is_integer(megatron_dtypes[code - 1])) {
    throw UnsupportedError(fmt::format("its .idx has the dtype {}, which is no integer's", code));
  }
  dtype_ = megatron_dtypes[code - 1];
  const auto sequences = reader.little<std::uint64_t>();
  const auto bounds = reader.little<std::uint64_t>();
  const __uint128_t needed =
      megatron_header_bytes + __uint128_t{12} * sequences + __uint128_t{8} * bounds;
  if (file->size() != needed && file->size() != needed + sequences) {
    throw CorruptDataError(fmt::format(
        "its .idx has {} bytes, which is not the size for {} sequences", file->size(), sequences));
  }
  constexpr std::uint64_t least_mapped_sequences = 1 << 16;
  if (sequences >= least_mapped_sequences) index_map_ = GuardedMap::of(*file);
  const Buffer arrays = index_map_
                            ? index_map_->bytes().slice(megatron_header_bytes, 12 * sequences)
                            : file->read(megatron_header_bytes, 12 * sequences);
  index_->check_unchanged(*file);
  lengths_ = arrays.slice(0, 4 * sequences);
  starts_ = IndexTable(arrays.slice(4 * sequences, 8 * sequences));
  data_ = std::make_unique<PinnedFile>(data);
  try {
    data_bytes_ = data_->get()->size();
  } catch (const NotFoundError&) {
    throw NotFoundError("there is no .bin beside its .idx");
  }
}

void TokenFile::open_flat(const TokenOptions& options) {
  const ObjectPtr file = data_->get();
  if (start_of(*file, megatron_magic.size()).view() == megatron_magic) {
    throw InvalidArgumentError("it is Megatron's index, whose name must end in .idx");
  }
  const FlatHeader header = read_flat_header(*file, data_->location().key, options.dtype);
  dtype_ = header.dtype;
  data_bytes_ = file->size();
  if (header.bytes + __uint128_t{header.tokens} * dtype_size(dtype_) != data_bytes_) {
    throw CorruptDataError(fmt::format("it has {} bytes, which is not the size for {} tokens of {}",
                                       data_bytes_, header.tokens, dtype_name(dtype_)));
  }
  if (!options.eos) {
    starts_ = IndexTable(std::vector{header.bytes, data_bytes_});
    return;
  }
  const std::int64_t eos = *options.eos;
  if (!with_integer_type(dtype_, [&](auto zero) { return std::in_range<decltype(zero)>(eos); })) {
    throw InvalidArgumentError(fmt::format("the eos {} does not fit {}", eos, dtype_name(dtype_)));
  }
  const IndexKey key{options.index_folder, "tokens",
                     fmt::format("tokens 1 {} {} ", dtype_name(dtype_), eos), ""};
  starts_ = index_of_file(
      *data_, key, [&](const Object&) { return split_after(eos, *data_, header, data_bytes_); });
}

std::uint64_t TokenFile::offset(std::size_t record) const {
  const std::uint64_t start = starts_[record];
  const std::int64_t tokens = length(record);
  if (tokens < 0 || start > data_bytes_ ||
      static_cast<std::uint64_t>(tokens) * dtype_size(dtype_) > data_bytes_ - start) {
    throw CorruptDataError(
        fmt::format("its {} tokens at offset {} lie outside the {} bytes of the .bin", tokens,
                    start, data_bytes_));
  }
  return start;
}

void TokenFile::check_index_map() const {
  if (index_map_) index_map_->check();
}

void TokenFile::check_unchanged() const {
  if (index_map_) index_->check_unchanged(*index_->get());
  check_index_map();
}

}  // namespace einkorn::tokens
