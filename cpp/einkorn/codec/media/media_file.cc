#include "einkorn/codec/media/media_file.h"

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn {

Buffer MediaFile::range(std::uint64_t offset, std::uint64_t count) {
  if (offset >= size_) return {};
  count = std::min(count, size_ - offset);
  const std::uint64_t held_to = held_from_ + held_.size();
  if (offset < held_from_ || offset + count > held_to) {
    const bool follows = offset >= held_from_ && offset < held_to + least_;
    const std::uint64_t ahead =
        follows ? std::clamp<std::uint64_t>(2 * held_.size(), least_, 32 * least_) : least_;
    held_ = fetch_(offset, std::min(std::max(count, ahead), size_ - offset));
    held_from_ = offset;
  }
  return held_.slice(offset - held_from_, count);
}

std::size_t MediaFile::read(std::uint64_t offset, std::span<std::uint8_t> out) noexcept try {
  if (failure_) return 0;
  const Buffer bytes = range(offset, out.size());
  std::copy_n(bytes.data(), bytes.size(), out.data());
  return bytes.size();
} catch (...) {
  failure_ = capture_error();
  return 0;
}

}  // namespace einkorn
