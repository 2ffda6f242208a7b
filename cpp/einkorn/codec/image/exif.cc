#include "einkorn/codec/image/exif.h"

#include <optional>
#include <string_view>

namespace einkorn {
namespace {

class TiffFields {
 public:
  explicit TiffFields(std::string_view bytes) : bytes_(bytes) {}

  // The first value of an integer field of the first directory.
  std::optional<std::uint64_t> find(std::uint64_t tag) const {
    constexpr std::uint64_t entry_bytes = 12;
    if (!bytes_.starts_with("II") && !bytes_.starts_with("MM")) return std::nullopt;
    if (number(2, 2) != 42) return std::nullopt;
    const std::uint64_t directory = number(4, 4);
    std::optional<std::uint64_t> found;
    for (std::uint64_t left = number(directory, 2), at = directory + 2;
         left > 0 && at + entry_bytes <= bytes_.size(); --left, at += entry_bytes) {
      const std::uint64_t count = number(at + 4, 4);
      if (number(at, 2) != tag || count == 0) continue;
      const std::uint64_t size = integer_bytes(number(at + 2, 2));
      found = number(size * count <= 4 ? at + 8 : number(at + 8, 4), size);
    }
    return found;
  }

 private:
  // SHORT and SSHORT, then LONG and SLONG.
  static std::uint64_t integer_bytes(std::uint64_t type) {
    if (type == 3 || type == 8) return 2;
    return type == 4 || type == 9 ? 4 : 0;
  }

  // Zero if it lies outside.
  std::uint64_t number(std::uint64_t at, std::uint64_t size) const {
    if (at + size > bytes_.size()) return 0;
    std::uint64_t value = 0;
    for (std::uint64_t i = 0; i < size; ++i) {
      const char byte = bytes_[at + (bytes_[0] == 'M' ? i : size - 1 - i)];
      value = value << 8 | static_cast<std::uint8_t>(byte);
    }
    return value;
  }

  std::string_view bytes_;
};

std::optional<std::uint64_t> exif_orientation(std::string_view exif) {
  constexpr std::string_view prefix("Exif\0\0", 6);
  constexpr std::uint64_t orientation_tag = 274;
  while (exif.starts_with(prefix)) exif.remove_prefix(prefix.size());
  return TiffFields(exif).find(orientation_tag);
}

// It is an attribute or an element.
std::uint64_t xmp_orientation(std::string_view xmp) {
  constexpr std::string_view name = "tiff:Orientation";
  for (std::size_t at = xmp.find(name); at != std::string_view::npos; at = xmp.find(name)) {
    xmp.remove_prefix(at + name.size());
    const std::size_t value = xmp.starts_with("=\"") ? 2 : 1;
    if ((value == 2 || xmp.starts_with('>')) && value < xmp.size() && xmp[value] >= '0' &&
        xmp[value] <= '9') {
      return static_cast<std::uint64_t>(xmp[value] - '0');
    }
  }
  return 0;
}

}  // namespace

Orientation find_orientation(const ImageMetadata& metadata) {
  const std::optional<std::uint64_t> tagged = exif_orientation(metadata.exif);
  return Orientation::numbered(tagged ? *tagged : xmp_orientation(metadata.xmp));
}

}  // namespace einkorn
