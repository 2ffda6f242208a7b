// PBM, PGM and PPM files, in bytes or as text.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "einkorn/base/error.h"
#include "einkorn/codec/image/whole_reader.h"

namespace einkorn {
namespace {

class NetpbmReader final : public WholeImageReader {
 public:
  explicit NetpbmReader(std::string_view file)
      : rest_(file.substr(2)),
        is_text_(file[1] <= '3'),
        is_bitmap_(file[1] == '1' || file[1] == '4') {
    const std::int64_t width = number();
    const std::int64_t height = number();
    if (!is_bitmap_) highest_ = number();
    if (highest_ == 0 || highest_ > 65535) {
      throw CorruptDataError(fmt::format("the Netpbm image's highest value is {}", highest_));
    }
    const int channels = file[1] == '3' || file[1] == '6' ? 3 : 1;
    set_values(height, width, static_cast<PixelFormat>(channels),
               is_bitmap_       ? DType::boolean
               : highest_ > 255 ? DType::uint16
                                : DType::uint8);
    count_ = height * width * channels;
    const std::int64_t least = is_text_     ? count_
                               : is_bitmap_ ? (width + 7) / 8 * height
                                            : count_ * (highest_ > 255 ? 2 : 1);
    if (std::ssize(rest_) <= least) cut();
    // One space ends the header, but a program on Windows may have written two.
    rest_.remove_prefix(rest_.starts_with("\r\n") && std::ssize(rest_) >= least + 2 ? 2 : 1);
  }

 private:
  [[noreturn]] static void cut() { throw CorruptDataError("the Netpbm image is cut short"); }

  void skip_spaces() {
    while (true) {
      rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n\v\f"), rest_.size()));
      if (rest_.empty()) cut();
      if (rest_[0] != '#') return;
      rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
    }
  }

  std::uint32_t number(std::size_t most_digits = 12) {
    skip_spaces();
    const std::string_view digits = rest_.substr(0, most_digits);
    std::uint32_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc()) {
      throw CorruptDataError("the Netpbm image has " + quote(digits) + " in place of a number");
    }
    rest_.remove_prefix(end - digits.data());
    return value;
  }

  const std::uint8_t* bytes() const { return reinterpret_cast<const std::uint8_t*>(rest_.data()); }

  void decode_stored(std::uint8_t* values) override {
    if (is_bitmap_) return decode_bitmap(values);
    if (highest_ > 255) return decode_levels(reinterpret_cast<std::uint16_t*>(values));
    if (is_text_ || highest_ < 255) return decode_levels(values);
    std::copy_n(bytes(), count_, values);
  }

  // A 1 is black.
  void decode_bitmap(std::uint8_t* values) {
    const auto width = static_cast<std::size_t>(whole().width);
    for (std::int64_t y = 0; !is_text_ && y < whole().height; ++y) {
      unpack_bits(bytes() + y * ((width + 7) / 8), 1, {values + y * width, width});
    }
    for (std::int64_t i = 0; i < count_; ++i) values[i] = (is_text_ ? number(1) : values[i]) == 0;
  }

  // They are spread over the range of their dtype.
  template <typename Level>
  void decode_levels(Level* levels) {
    const double full = std::numeric_limits<Level>::max();
    for (std::int64_t i = 0; i < count_; ++i) {
      const std::uint32_t value = is_text_             ? number()
                                  : sizeof(Level) == 1 ? bytes()[i]
                                                       : bytes()[2 * i] << 8 | bytes()[2 * i + 1];
      if (value > highest_) {
        throw CorruptDataError(fmt::format(
            "the Netpbm image has the value {}, and its highest is {}", value, highest_));
      }
      levels[i] = static_cast<Level>(
          highest_ == full ? value : std::rint(static_cast<double>(value) / highest_ * full));
    }
  }

  std::string_view rest_;
  bool is_text_;
  bool is_bitmap_;
  std::uint32_t highest_ = 1;
  std::int64_t count_ = 0;
};

}  // namespace

std::unique_ptr<ImageReader> open_netpbm(std::string_view file, Strictness /*strictness*/) {
  return std::make_unique<NetpbmReader>(file);
}

}  // namespace einkorn
