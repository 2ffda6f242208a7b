#include "einkorn/record/tfrecord/scanner.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <new>

#include "einkorn/base/interpreter.h"
#include "einkorn/record/tfrecord_framing.h"
#include "einkorn/store/waiting.h"

namespace einkorn::tfrecord {

// A file's bytes in large reads. Of a remote file, the next are fetched while one is in use.
class Scanner::Blocks {
 public:
  Blocks(std::shared_ptr<const PinnedFile> file, std::uint64_t size, std::uint64_t begin)
      : file_(std::move(file)), size_(size), position_(begin) {}

  // Empty at the end.
  Buffer next() {
    constexpr std::size_t remote_blocks_ahead = 4;
    if (!file_->is_remote() && position_ < size_) {
      const ObjectPtr object = file_->get();
      Buffer block = Buffer::allocate(up_to(256 << 10));
      const std::size_t count = object->read_some(position_, {block.data(), block.size()});
      file_->check_unchanged(*object);
      if (count < block.size()) refuse_cut(position_ + count);
      position_ += block.size();
      return block;
    }
    while (position_ < size_ && ahead_.size() <= remote_blocks_ahead) {
      const std::uint64_t count = up_to(4 << 20);
      ahead_.push_back(file_->get()->start_read(position_, count));
      position_ += count;
    }
    if (ahead_.empty()) return {};
    Buffer block = await(ahead_.front());
    ahead_.pop_front();
    return block;
  }

 private:
  std::uint64_t up_to(std::uint64_t most) const { return std::min(most, size_ - position_); }

  std::shared_ptr<const PinnedFile> file_;
  std::uint64_t size_;
  std::uint64_t position_;
  std::deque<Future<Buffer>> ahead_;
};

class Scanner::Inflater {
 public:
  Inflater() {
    constexpr int either_header = 32;
    if (inflateInit2(&stream_, MAX_WBITS + either_header) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  // Empty at the end. It gives all that comes before a fault first. The result lasts for one call.
  Buffer next(Blocks& blocks, std::uint64_t offset) {
    stream_.next_out = output_.data();
    stream_.avail_out = static_cast<uInt>(output_.size());
    while (stream_.avail_out == output_.size()) {
      if (is_damaged_) {
        throw CorruptDataError(
            fmt::format("its compressed stream is damaged in the record at offset {}", offset));
      }
      if (stream_.avail_in == 0) {
        input_ = blocks.next();
        stream_.next_in = input_.data();
        stream_.avail_in = static_cast<uInt>(input_.size());
      }
      if (is_between_members_ && input_.empty()) return {};
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status == Z_BUF_ERROR) refuse_cut(offset);
      is_between_members_ = status == Z_STREAM_END;
      is_damaged_ = status != Z_OK && !is_between_members_;
      if (is_between_members_) inflateReset(&stream_);
    }
    return output_.slice(0, output_.size() - stream_.avail_out);
  }

 private:
  z_stream stream_{};
  Buffer input_;
  Buffer output_ = Buffer::allocate(256 << 10);
  bool is_between_members_ = false;
  bool is_damaged_ = false;
};

Scanner::Scanner(std::shared_ptr<const PinnedFile> file, std::uint64_t offset) : offset_(offset) {
  unlock_interpreter();
  const ObjectPtr object = file->get();
  file->check_unchanged(*object);
  const std::uint64_t size = object->size();
  const Buffer start = object->read(0, std::min<std::uint64_t>(size, header_bytes));
  if (detect_compression(start.view()) != Compression::none)
    inflater_ = std::make_unique<Inflater>();
  constexpr std::uint64_t best_ratio = 1032;
  most_bytes_ = inflater_ ? size * best_ratio : size;
  blocks_ = std::make_unique<Blocks>(std::move(file), size, inflater_ ? 0 : offset);
  if (offset > most_bytes_ || (inflater_ && take(nullptr, offset) < offset)) {
    throw OutOfRangeError(fmt::format("it ends before offset {}", offset));
  }
}

Scanner::~Scanner() = default;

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
    if (used_ == piece_.size()) {
      unlock_interpreter();
      if (out == nullptr) check_interrupt();
      piece_ = inflater_ ? inflater_->next(*blocks_, offset_) : blocks_->next();
      used_ = 0;
      if (piece_.empty()) break;
    }
    const std::size_t part = std::min<std::uint64_t>(count - taken, piece_.size() - used_);
    if (out != nullptr) std::memcpy(out + taken, piece_.data() + used_, part);
    used_ += part;
    taken += part;
  }
  return taken;
}

}  // namespace einkorn::tfrecord
