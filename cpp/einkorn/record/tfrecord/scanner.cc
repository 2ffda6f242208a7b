#include "einkorn/record/tfrecord/scanner.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "einkorn/base/interpreter.h"
#include "einkorn/record/tfrecord_framing.h"

namespace einkorn::tfrecord {

Scanner::Scanner(std::shared_ptr<const PinnedFile> file, std::uint64_t offset) : offset_(offset) {
  unlock_interpreter();
  const ObjectPtr object = file->get();
  file->check_unchanged(*object);
  const std::uint64_t size = object->size();
  const Buffer start = object->read(0, std::min<std::uint64_t>(size, header_bytes));
  const bool is_compressed = detect_compression(start.view()) != Compression::none;
  constexpr std::uint64_t best_ratio = 1032;
  most_bytes_ = is_compressed ? size * best_ratio : size;
  stream_.emplace(std::move(file), is_compressed ? StreamCodec::deflate : StreamCodec::none,
                  is_compressed ? 0 : offset, size);
  if (offset > most_bytes_ || (is_compressed && take(nullptr, offset) < offset)) {
    throw OutOfRangeError(fmt::format("it ends before offset {}", offset));
  }
}

std::optional<Buffer> Scanner::next() {
  std::array<std::uint8_t, header_bytes> header;
  const std::uint64_t found = take(header.data(), header.size());
  if (found == 0) return std::nullopt;
  const std::uint64_t length = checked_length({reinterpret_cast<const char*>(header.data()), found},
                                              offset_, most_bytes_ - offset_ - found);
  Buffer rest = Buffer::allocate(length + 4);
  if (take(rest.data(), rest.size()) < rest.size()) refuse_cut(offset_);
  offset_ += length + framing_bytes;
  return rest;
}

std::uint64_t Scanner::take(std::uint8_t* out, std::uint64_t count) {
  std::uint64_t taken = 0;
  while (taken < count) {
    if (piece_.empty()) {
      if (out == nullptr) check_interrupt();
      if ((piece_ = next_piece()).empty()) break;
    }
    const std::size_t part = std::min<std::uint64_t>(count - taken, piece_.size());
    if (out != nullptr) std::memcpy(out + taken, piece_.data(), part);
    piece_.remove_prefix(part);
    taken += part;
  }
  return taken;
}

std::string_view Scanner::next_piece() {
  try {
    return stream_->next();
  } catch (const CutFileError&) {
    refuse_cut(offset_);
  } catch (const CorruptDataError& error) {
    throw CorruptDataError(fmt::format("{} in the record at offset {}", error.what(), offset_));
  }
}

}  // namespace einkorn::tfrecord
