#include "einkorn/record/array_record/index.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "einkorn/base/error.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/record/array_record/record_group.h"

namespace einkorn {
namespace {

constexpr std::uint64_t postscript_magic = 0x71930e704fdae05e;
constexpr std::uint64_t footer_version = 1;
// More than the postscript's chunk takes, with its block header.
constexpr std::uint64_t postscript_room = 512;

// Fields 1 to 3 of a message, which is all that the footer and the postscript need.
struct FooterMessage {
  explicit FooterMessage(std::string_view bytes) {
    try {
      protozero::pbf_reader reader(bytes.data(), bytes.size());
      while (reader.next()) {
        if (reader.tag() <= 3 && reader.wire_type() == protozero::pbf_wire_type::varint) {
          const std::uint32_t field = reader.tag();
          numbers[field - 1] = reader.get_uint64();
        } else if (reader.tag() == 1 &&
                   reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
          const protozero::data_view view = reader.get_view();
          inner = {view.data(), view.size()};
        } else {
          reader.skip();
        }
      }
    } catch (const protozero::exception&) {
      throw CorruptDataError("its footer is malformed");
    }
  }

  std::array<std::uint64_t, 3> numbers{};
  std::string_view inner;
};

std::string encode_numbers(std::initializer_list<std::uint64_t> numbers) {
  std::string message;
  protozero::pbf_writer writer(message);
  std::uint32_t field = 0;
  for (const std::uint64_t number : numbers) writer.add_uint64(++field, number);
  return message;
}

riegeli::RecordGroup read_group(const Object& file, std::uint64_t begin, std::uint64_t end) {
  if (end - begin > 2 * riegeli::max_chunk_bytes) {
    throw LimitExceededError(fmt::format("its footer claims {} bytes, and the limit is {}",
                                         end - begin, riegeli::max_chunk_bytes));
  }
  const Buffer bytes = Buffer::allocate(end - begin);
  file.read_into(begin, {bytes.data(), bytes.size()});
  const riegeli::Chunk chunk = riegeli::parse_chunk({bytes.data(), bytes.size()}, begin);
  if (chunk.records == 0 || chunk.records > bytes.size()) {
    throw CorruptDataError("it lacks the footer of an ArrayRecord; it may be cut short");
  }
  return riegeli::decode_group(chunk, &bytes);
}

std::uint64_t find_footer(const Object& file) {
  std::string start(64, '\0');
  start.resize(file.read_some(0, {reinterpret_cast<std::uint8_t*>(start.data()), start.size()}));
  if (start != riegeli::Framer().output()) {
    throw CorruptDataError(
        start.empty() ? "it is empty"
                      : fmt::format("it is not an ArrayRecord (it begins {})", quote(start, 8)));
  }
  if (file.size() % riegeli::block_size != 0 || file.size() < 2 * riegeli::block_size) {
    throw CorruptDataError(fmt::format(
        "it is cut short, or was never closed: no ArrayRecord has {} bytes", file.size()));
  }
  const std::uint64_t begin = file.size() - riegeli::block_size;
  try {
    const riegeli::RecordGroup postscript = read_group(file, begin, begin + postscript_room);
    const auto [offset, magic, unused] = FooterMessage(postscript[0]).numbers;
    if (magic != postscript_magic || offset >= begin) throw CorruptDataError("it is malformed");
    return offset;
  } catch (const CorruptDataError& error) {
    throw CorruptDataError(fmt::format(
        "it is cut short or damaged: its last block is no postscript ({})", error.what()));
  }
}

void add_simple_chunk(riegeli::Framer& framer, std::span<const std::string_view> records,
                      const riegeli::Packer& packer) {
  std::uint64_t size = 0;
  for (const std::string_view record : records) size += record.size();
  if (size > riegeli::max_chunk_bytes) {
    throw LimitExceededError("it has too many chunks for one file; write several files");
  }
  framer.add(riegeli::serialize_chunk({.records = records.size(),
                                       .decoded_size = size,
                                       .data = riegeli::encode_simple(records, packer)}));
  framer.pad_to_block();
}

}  // namespace

ArrayRecordIndex::ArrayRecordIndex(const Object& file) {
  const std::uint64_t footer_offset = find_footer(file);
  const riegeli::RecordGroup footer =
      read_group(file, footer_offset, file.size() - riegeli::block_size);
  const auto [version, chunk_count, record_count] =
      FooterMessage(FooterMessage(footer[0]).inner).numbers;
  if (version != footer_version) {
    throw UnsupportedError(fmt::format("it is of version {}, and only 1 is known", version));
  }
  const auto require = [](bool condition) {
    if (!condition) throw CorruptDataError("its footer contradicts itself or the file's size");
  };
  require(chunk_count == footer.size() - 1);
  offsets_.reserve(chunk_count + 1);
  std::uint64_t earliest = 0;
  for (std::size_t chunk = 0; chunk < chunk_count; ++chunk) {
    const auto [offset, decoded_size, records] = FooterMessage(footer[chunk + 1]).numbers;
    // A chunk takes at least a byte for each record.
    require(offset >= earliest && offset < footer_offset && records <= footer_offset - offset);
    earliest = offset + std::max(records, riegeli::chunk_header_size);
    const auto count = static_cast<std::int64_t>(records);
    if (chunk == 0) group_size_ = std::max<std::int64_t>(count, 1);
    const bool is_regular =
        count == group_size_ || (count < group_size_ && chunk + 1 == chunk_count);
    if (!is_regular && first_records_.empty()) {
      first_records_.reserve(chunk_count + 1);
      for (std::size_t i = 0; i <= chunk; ++i) {
        first_records_.push_back(static_cast<std::int64_t>(i) * group_size_);
      }
    }
    records_ += count;
    offsets_.push_back(offset);
    if (!first_records_.empty()) first_records_.push_back(records_);
  }
  require(record_count == static_cast<std::uint64_t>(records_));
  offsets_.push_back(footer_offset);
}

std::size_t ArrayRecordIndex::chunk_of(std::int64_t record) const {
  if (first_records_.empty()) return group_size_ == 1 ? record : record / group_size_;
  return std::upper_bound(first_records_.begin(), first_records_.end(), record) -
         first_records_.begin() - 1;
}

std::int64_t ArrayRecordIndex::first_record(std::size_t chunk) const {
  if (!first_records_.empty()) return first_records_[chunk];
  return std::min(static_cast<std::int64_t>(chunk) * group_size_, records_);
}

std::string array_record_sample(const Object& file) {
  const std::uint64_t footer = find_footer(file);
  const std::uint64_t before = std::min<std::uint64_t>(footer, 4096);
  std::string sample;
  append_little(sample, file.size());
  sample += file.read(64, 64).view();
  return sample.append(file.read(footer - before, before + 64).view());
}

void ArrayRecordFooter::add_chunk(std::uint64_t offset, std::uint64_t decoded_size,
                                  std::uint64_t records) {
  const std::string entry = encode_numbers({offset, decoded_size, records});
  entries_ += entry;
  entry_sizes_.push_back(static_cast<std::uint8_t>(entry.size()));
  records_ += records;
}

void ArrayRecordFooter::finish(riegeli::Framer& framer, const riegeli::Packer& packer,
                               const std::string& options) const {
  std::string metadata = encode_numbers({footer_version, entry_sizes_.size(), records_});
  protozero::pbf_writer(metadata).add_string(4, options);
  std::string summary;
  protozero::pbf_writer(summary).add_message(1, metadata);
  std::vector<std::string_view> records{summary};
  ByteReader entries(entries_);
  for (const std::uint8_t size : entry_sizes_) records.push_back(entries.take(size));

  const std::string postscript = encode_numbers({framer.position(), postscript_magic});
  add_simple_chunk(framer, records, packer);
  records.assign(3, postscript);
  add_simple_chunk(framer, records, riegeli::Packer(riegeli::Compression::none));
}

}  // namespace einkorn
