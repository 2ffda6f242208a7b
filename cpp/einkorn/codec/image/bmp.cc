// Windows bitmaps: of every depth, with bit fields or run lengths, and from the top or the bottom.
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "einkorn/codec/bytes.h"
#include "einkorn/codec/image/whole_reader.h"

namespace einkorn {
namespace {

class BmpReader final : public WholeImageReader {
 public:
  explicit BmpReader(std::string_view file) : file_(file) {
    const std::size_t header_bytes = field<std::uint32_t>(14);
    const bool is_old = header_bytes == 12;
    const std::int64_t width = is_old ? field<std::uint16_t>(18) : field<std::int32_t>(18);
    const std::int64_t height = is_old ? field<std::uint16_t>(20) : field<std::int32_t>(22);
    is_bottom_up_ = height > 0;
    bits_ = field<std::uint16_t>(is_old ? 24 : 28);
    const std::uint32_t compression = header_bytes >= 40 ? field<std::uint32_t>(30) : 0;
    has_runs_ = (compression == 1 && bits_ == 8) || (compression == 2 && bits_ == 4);
    const bool has_masks = (compression == 3 || compression == 6) && (bits_ == 16 || bits_ == 32);
    if ((compression != 0 && !has_runs_ && !has_masks) ||
        (bits_ != 24 && (bits_ > 32 || !std::has_single_bit(bits_)))) {
      throw UnsupportedError(
          fmt::format("a BMP of {} bits with compression {} is not read", bits_, compression));
    }
    std::size_t end = 14 + header_bytes;
    if (bits_ <= 8) {
      const std::size_t stated = header_bytes >= 40 ? field<std::uint32_t>(46) : 0;
      const std::size_t count = std::min<std::size_t>(stated != 0 ? stated : 256, 1U << bits_);
      read_palette(std::abs(height), width, end, count, is_old ? 3 : 4);
    } else {
      if (bits_ == 16) masks_ = {0x7c00, 0x3e0, 0x1f, 0};
      const std::size_t count = !has_masks ? 0 : header_bytes >= 56 || compression == 6 ? 4 : 3;
      for (std::size_t c = 0; c < count; ++c) masks_[c] = field<std::uint32_t>(54 + 4 * c);
      end = std::max(end, has_masks ? 54 + 4 * count : 0);
      set_values(std::abs(height), width, masks_[3] != 0 ? PixelFormat::rgba : PixelFormat::rgb,
                 DType::uint8);
    }
    // Some writers leave the palette, or everything, out of the offset.
    const std::size_t offset = field<std::uint32_t>(10);
    pixels_ = file.substr(std::min(offset <= 14 + header_bytes ? end : offset, file.size()));
    row_bytes_ = (width * bits_ + 31) / 32 * 4;
    const std::int64_t last_row = (width * bits_ + 7) / 8;
    if (!has_runs_ && std::ssize(pixels_) < (whole().height - 1) * row_bytes_ + last_row) cut();
  }

 private:
  [[noreturn]] void cut() const {
    throw CorruptDataError(fmt::format("the BMP is cut short after {} bytes", file_.size()));
  }

  template <typename T>
  T field(std::size_t at) const {
    if (at + sizeof(T) > file_.size()) cut();
    return load_little<T>(file_.data() + at);
  }

  // Moves `at` past it.
  void read_palette(std::int64_t height, std::int64_t width, std::size_t& at, std::size_t count,
                    std::size_t entry_bytes) {
    std::vector<Colour> palette;
    for (; palette.size() < count; at += entry_bytes) {
      const auto level = [&](std::size_t i) { return field<std::uint8_t>(at + i); };
      palette.push_back({level(2), level(1), level(0), 255});
    }
    if (bits_ == 1 && palette == std::vector<Colour>{{0, 0, 0, 255}, {255, 255, 255, 255}}) {
      return set_values(height, width, PixelFormat::grey, DType::boolean);
    }
    set_indices(height, width, std::move(palette));
  }

  std::span<std::uint8_t> row_of(std::uint8_t* values, std::int64_t stored) const {
    const auto size = static_cast<std::size_t>(whole().width * stored_type().channels);
    return {values + (is_bottom_up_ ? whole().height - 1 - stored : stored) * size, size};
  }

  void decode_stored(std::uint8_t* values) override {
    if (has_runs_) return decode_runs(values);
    for (std::int64_t y = 0; y < whole().height; ++y) {
      const auto* in = reinterpret_cast<const std::uint8_t*>(pixels_.data()) + y * row_bytes_;
      const std::span<std::uint8_t> out = row_of(values, y);
      if (bits_ == 8) {
        std::copy_n(in, out.size(), out.data());
      } else if (bits_ < 8) {
        unpack_bits(in, static_cast<int>(bits_), out);
      } else if (masks_ == plain_masks) {
        bits_ == 24 ? reverse_colours<3>(in, out) : reverse_colours<4>(in, out);
      } else {
        pick_fields(in, out);
      }
    }
  }

  template <std::size_t Step>
  static void reverse_colours(const std::uint8_t* in, std::span<std::uint8_t> out) {
    for (std::size_t i = 0; i < out.size(); i += 3, in += Step) {
      out[i] = in[2], out[i + 1] = in[1], out[i + 2] = in[0];
    }
  }

  void pick_fields(const std::uint8_t* in, std::span<std::uint8_t> out) const {
    const std::size_t channels = masks_[3] != 0 ? 4 : 3;
    for (std::size_t i = 0; i < out.size(); i += channels, in += bits_ / 8) {
      const std::uint64_t pixel =
          bits_ == 16 ? load_little<std::uint16_t>(in) : load_little<std::uint32_t>(in);
      for (std::size_t c = 0; c < channels; ++c) {
        out[i + c] = static_cast<std::uint8_t>((pixel & masks_[c]) * 255 / std::max(masks_[c], 1U));
      }
    }
  }

  // Pixels that are jumped over have index 0, and those past a row's end are dropped.
  void decode_runs(std::uint8_t* values) const {
    const auto [top, left, height, width] = whole();
    std::fill_n(values, height * width, 0);
    std::size_t at = file_.size() - pixels_.size();
    std::int64_t x = 0;
    std::int64_t y = 0;
    const auto put = [&](std::uint8_t pair, int place) {
      const int index = bits_ == 8 ? pair : place % 2 == 0 ? pair >> 4 : pair & 15;
      if (x < width) row_of(values, y)[x++] = static_cast<std::uint8_t>(index);
    };
    while (y < height && (y < height - 1 || x < width)) {
      const int count = field<std::uint8_t>(at++);
      const auto value = field<std::uint8_t>(at++);
      if (count > 0) {
        for (int i = 0; i < count; ++i) put(value, i);
      } else if (value == 0) {
        x = 0, ++y;
      } else if (value == 1) {
        return;
      } else if (value == 2) {
        x += field<std::uint8_t>(at++);
        y += field<std::uint8_t>(at++);
      } else {
        for (int i = 0; i < value; ++i) put(field<std::uint8_t>(at + i * bits_ / 8), i);
        at += std::size_t{(value * bits_ + 15) / 16} * 2;
      }
    }
  }

  static constexpr std::array<std::uint32_t, 4> plain_masks{0xff0000, 0xff00, 0xff, 0};

  std::string_view file_;
  std::string_view pixels_;
  std::array<std::uint32_t, 4> masks_ = plain_masks;
  std::int64_t row_bytes_ = 0;
  unsigned bits_ = 0;
  bool is_bottom_up_ = true;
  bool has_runs_ = false;
};

}  // namespace

std::unique_ptr<ImageReader> open_bmp(std::string_view file, Strictness /*strictness*/) {
  return std::make_unique<BmpReader>(file);
}

}  // namespace einkorn
