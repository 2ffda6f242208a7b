#include "einkorn/record/tar/members.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "einkorn/base/interpreter.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/record/format.h"
#include "einkorn/store/waiting.h"

namespace einkorn::tar {
namespace {

constexpr std::uint64_t block_bytes = 512;

std::uint64_t padded(std::uint64_t size) {
  return (size + block_bytes - 1) / block_bytes * block_bytes;
}

std::string_view until_zero(std::string_view field) { return field.substr(0, field.find('\0')); }

// In octal, or else in binary after a first bit that is set. Nothing if it is neither.
std::optional<std::uint64_t> number_in(std::string_view field) {
  std::uint64_t value = 0;
  if (field[0] == '\x80') {
    for (const char byte : field.substr(1)) {
      if (value >> 54 != 0) return std::nullopt;
      value = value << 8 | static_cast<std::uint8_t>(byte);
    }
    return value;
  }
  std::size_t at = 0;
  while (at < field.size() && field[at] == ' ') ++at;
  for (; at < field.size() && field[at] >= '0' && field[at] <= '7'; ++at)
    value = value * 8 + (field[at] - '0');
  return at == field.size() || field[at] == ' ' || field[at] == '\0' ? std::optional(value)
                                                                     : std::nullopt;
}

// It adds pairs of bytes in fields of 16 bits, which the compiler vectorises.
template <std::size_t Count = block_bytes>
std::uint64_t sum_of_bytes(std::string_view bytes) {
  std::uint16_t even = 0;
  std::uint16_t odd = 0;
  for (std::size_t at = 0; at < Count; at += 2) {
    const auto pair = load_little<std::uint16_t>(bytes.data() + at);
    even += pair & 0xff;
    odd += pair >> 8;
  }
  return even + odd;
}

[[noreturn]] void refuse_header(std::uint64_t offset) {
  throw CorruptDataError(fmt::format("the header at offset {} is damaged", offset));
}

// What headers say of the member after them.
struct Overrides {
  // Each record is "LENGTH key=value\n".
  void read_pax(std::string_view records, std::uint64_t offset) {
    while (!records.empty() && records[0] != '\0') {
      std::size_t length = 0;
      const auto digits = static_cast<std::size_t>(
          std::from_chars(records.data(), records.data() + records.size(), length).ptr -
          records.data());
      if (length < digits + 2 || length > records.size()) refuse_header(offset);
      const std::string_view record = records.substr(digits + 1, length - digits - 2);
      if (record.starts_with("path=")) name = record.substr(5);
      if (record.starts_with("linkpath=")) link = record.substr(9);
      if (record.starts_with("size=")) {
        const char* end = record.data() + record.size();
        const auto read = std::from_chars(record.data() + 5, end, size.emplace());
        if (read.ec != std::errc() || read.ptr != end || *size >> 62 != 0) refuse_header(offset);
      }
      is_sparse |= record.starts_with("GNU.sparse.");
      records.remove_prefix(length);
    }
  }

  std::optional<std::string> name;
  std::optional<std::string> link;
  std::optional<std::uint64_t> size;
  bool is_sparse = false;
};

// Passes over the zeros that end an archive, of which one block has been read. Returns the first
// header of an archive that was appended, if there is one. Writers pad to records of 10 KiB or not
// at all, so other zeros have taken the place of members.
std::optional<std::string_view> pass_end(Input& input) {
  constexpr std::uint64_t record_bytes = 10240;
  constexpr std::uint64_t most_padding = 1 << 20;
  const std::uint64_t begin = input.offset() - block_bytes;
  while (!input.is_at_end()) {
    const std::uint64_t zeros = input.offset() - begin;
    const std::string_view block = input.view(block_bytes);
    if (sum_of_bytes(block) == 0 && zeros <= most_padding) continue;
    const bool is_end = zeros >= 2 * block_bytes && zeros < record_bytes + 2 * block_bytes &&
                        (zeros == 2 * block_bytes || (begin + zeros) % record_bytes == 0);
    if (is_end) return block;
    throw CorruptDataError(fmt::format("it has zeros in place of a header at offset {}", begin));
  }
  return std::nullopt;
}

}  // namespace

bool is_header(std::string_view start) {
  if (start.size() < block_bytes) return false;
  const std::string_view stated = start.substr(148, 8);
  return number_in(stated) ==
         sum_of_bytes(start) - sum_of_bytes<8>(stated) + std::uint64_t{8} * ' ';
}

Input::Input(std::shared_ptr<const PinnedFile> file, std::uint64_t offset)
    : file_(std::move(file)) {
  unlock_interpreter();
  const ObjectPtr object = file_->get();
  file_->check_unchanged(*object);
  size_ = object->size();
  const Buffer start = object->read(0, std::min(size_, block_bytes));
  // A member's name may begin as a compressed file does.
  if (!is_header(start.view())) {
    refuse_other_codecs(start.view());
    codec_ = detect_stream_codec(start.view());
  }
  if (codec_ == StreamCodec::none && size_ < block_bytes) {
    throw CorruptDataError("it is too short for a tar: " + guess_format(start.view()));
  }
  skip(offset);
}

bool Input::fill() {
  if (!piece_.empty() || !file_) return !piece_.empty();
  check_interrupt();
  throw_if_cancelled();
  if (!stream_) stream_.emplace(file_, codec_, offset_, size_);
  piece_ = stream_->next();
  return !piece_.empty();
}

std::string_view Input::take_some(std::uint64_t most) {
  if (!fill()) throw CutFileError();
  const std::string_view some = piece_.substr(0, most);
  piece_.remove_prefix(some.size());
  offset_ += some.size();
  return some;
}

std::string_view Input::view(std::size_t count) {
  if (count == 0) return {};
  if (count <= piece_.size()) return take_some(count);
  ValueArena memory;
  return (joined_ = copy(count, memory)).view();
}

Buffer Input::copy(std::uint64_t count, ValueArena& memory) {
  if (file_ && codec_ == StreamCodec::none && count > size_ - offset_) throw CutFileError();
  Buffer bytes = memory.allocate(count);
  for (std::uint64_t done = 0; done < count;) {
    const std::string_view some = take_some(count - done);
    std::memcpy(bytes.data() + done, some.data(), some.size());
    done += some.size();
  }
  return bytes;
}

void Input::skip(std::uint64_t count) {
  if (file_ && codec_ == StreamCodec::none && count > piece_.size()) {
    if (count > size_ - offset_) throw CutFileError();
    // A server has been asked for about this much already.
    if (!stream_ || !file_->is_remote() || count > 16 << 20) {
      stream_.reset();
      piece_ = {};
      offset_ += count;
      return;
    }
  }
  while (count > 0) count -= take_some(count).size();
}

bool next_member(Input& input, Member& member) {
  if (member.end > input.offset()) input.skip(member.end - input.offset());
  Overrides given;
  for (member.begin = input.offset();;) {
    std::string_view header = input.view(block_bytes);
    if (header[0] == '\0' && sum_of_bytes(header) == 0) {
      const std::optional<std::string_view> next = pass_end(input);
      if (!next) return false;
      header = *next;
      member.begin = input.offset() - block_bytes;
    }
    const std::uint64_t offset = input.offset() - block_bytes;
    const std::optional<std::uint64_t> stated = number_in(header.substr(124, 12));
    if (!stated || !is_header(header)) {
      if (offset == 0) throw CorruptDataError("it is not a tar: " + guess_format(header));
      refuse_header(offset);
    }
    const char type = header[156];
    if (type == 'x' || type == 'X' || type == 'L' || type == 'K') {
      if (*stated > max_header_bytes) {
        throw LimitExceededError(fmt::format("the header at offset {} is over 1 MiB", offset));
      }
      const std::string_view contents = input.view(padded(*stated)).substr(0, *stated);
      if (type == 'L') given.name = until_zero(contents);
      if (type == 'K') given.link = until_zero(contents);
      if (type == 'x' || type == 'X') given.read_pax(contents, offset);
      continue;
    }
    const std::string_view prefix =
        header.substr(257).starts_with("ustar ") ? "" : until_zero(header.substr(345, 155));
    member.name.assign(prefix)
        .append(prefix.empty() ? "" : "/")
        .append(until_zero(header.substr(0, 100)));
    if (given.name) member.name = *given.name;
    if (type == 'S' || given.is_sparse) {
      throw UnsupportedError(quote(member.name) +
                             " is a sparse file; make the tar without --sparse");
    }
    // Links, devices and folders have no bytes, whatever size they state.
    member.size = type >= '1' && type <= '6' ? 0 : given.size.value_or(*stated);
    member.end = input.offset() + padded(member.size);
    // A file that tar was given twice is a link to itself the second time.
    member.is_link =
        type == '1' &&
        given.link.value_or(std::string(until_zero(header.substr(157, 100)))) != member.name;
    if (member.is_link) return true;
    if ((type == '0' || type == '\0' || type == '7') && !member.name.ends_with('/')) return true;
    input.skip(padded(member.size));
    given = {};
    member.begin = input.offset();
  }
}

}  // namespace einkorn::tar
