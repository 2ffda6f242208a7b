#include "einkorn/codec/image/signatures.h"

#include <algorithm>
#include <array>

#include "einkorn/codec/bytes.h"

namespace einkorn {
namespace {

using namespace std::string_view_literals;

struct ImageSignature {
  std::string_view format;
  std::string_view bytes;
  std::size_t offset = 0;
};

constexpr ImageSignature image_signatures[] = {
    {"GIF", "GIF87a"},
    {"GIF", "GIF89a"},
    {"TIFF", "II*\0"sv},
    {"TIFF", "MM\0*"sv},
    {"TIFF", "II+\0"sv},
    {"TIFF", "MM\0+"sv},
    {"JPEG 2000", "\0\0\0\x0cjP  "sv},
    {"JPEG 2000", "\xff\x4f\xff\x51"},
    {"JPEG XL", "\0\0\0\x0cJXL "sv},
    {"JPEG XL", "\xff\x0a"},
    {"JPEG XR", "II\xbc"},
    {"BLP", "BLP1"},
    {"BLP", "BLP2"},
    {"BPG", "BPG\xfb"},
    {"camera raw", "FUJIFILMCCD-RAW"},
    {"camera raw", "IIRO"},
    {"camera raw", "IIU\0"sv},
    {"DDS", "DDS |"},
    {"DICOM", "DICM", 128},
    {"FITS", "SIMPLE  ="},
    {"ICNS", "icns"},
    {"IM", "Image type:"},
    {"JNG", "\x8bJNG"},
    {"KTX", "\xabKTX"},
    {"MNG", "\x8aMNG"},
    {"MSP", "DanM"},
    {"OpenEXR", "v/1\x01"},
    {"PCX", "\x0a\x02\x01"},
    {"PCX", "\x0a\x05\x01"},
    {"PDF", "%PDF-"},
    {"PostScript", "%!PS"},
    {"PostScript", "\xc5\xd0\xd3\xc6"},
    {"PSD", "8BPS"},
    {"QOI", "qoif"},
    {"Radiance HDR", "#?RADIANCE"},
    {"Radiance HDR", "#?RGBE"},
    {"SGI", "\x01\xda\0"sv},
    {"SGI", "\x01\xda\x01"},
    {"Sun raster", "\x59\xa6\x6a\x95"},
    {"WebM or Matroska", "\x1a\x45\xdf\xa3"},
    {"XBM", "#define "},
    {"XCF", "gimp xcf"},
    {"XPM", "/* XPM */"},
    {"ICO", "\0\0\x01\0"sv},
    {"CUR", "\0\0\x02\0"sv},
};

bool has_at(std::string_view file, std::size_t offset, std::string_view bytes) {
  return offset <= file.size() && file.substr(offset).starts_with(bytes);
}

// The first box lists brands, of which the first may be as general as "mif1".
std::string_view boxed_format(std::string_view file) {
  const std::size_t size = __builtin_bswap32(load_little<std::uint32_t>(file.data()));
  const std::string_view brands = file.substr(0, size);
  constexpr ImageSignature known[] = {{"AVIF", "avif"}, {"AVIF", "avis"},      {"HEIC", "hei"},
                                      {"HEIC", "hev"},  {"camera raw", "crx"}, {"HEIF", "mif"},
                                      {"HEIF", "msf"}};
  for (const ImageSignature& brand : known) {
    if (brands.find(brand.bytes) != std::string_view::npos) return brand.format;
  }
  return "MP4";
}

// It begins with its own size, which tells its version.
bool has_bitmap_header(std::string_view file, std::size_t offset) {
  constexpr std::array<std::uint32_t, 8> sizes{12, 16, 40, 52, 56, 64, 108, 124};
  return file.size() >= offset + 12 &&
         std::ranges::count(sizes, load_little<std::uint32_t>(&file[offset])) > 0;
}

std::optional<std::string_view> netpbm_format(std::string_view file) {
  constexpr std::array<std::string_view, 9> formats{"PBM", "PGM", "PPM", "PBM", "PGM",
                                                    "PPM", "PAM", "PFM", "PFM"};
  if (file.size() < 3 || file[0] != 'P') return std::nullopt;
  const std::size_t kind = "1234567Ff"sv.find(file[1]);
  if (kind >= formats.size() || " \t\r\n#"sv.find(file[2]) == std::string_view::npos) {
    return std::nullopt;
  }
  return formats[kind];
}

// A web page, which is what a failed download leaves, may have drawings in it.
bool is_svg(std::string_view file) {
  const std::string_view start = file.substr(0, 1024);
  return start.find("<svg") < std::min(start.find("<html"), start.find("<body"));
}

}  // namespace

std::optional<std::string_view> find_image_format(std::string_view file) {
  if (file.starts_with("\xff\xd8\xff")) return "JPEG";
  if (file.starts_with("\x89PNG")) return "PNG";
  if (file.starts_with("RIFF") && has_at(file, 8, "WEBP")) return "WebP";
  if (has_at(file, 4, "ftyp")) return boxed_format(file);
  if (file.ends_with("TRUEVISION-XFILE.\0"sv)) return "TGA";
  for (const ImageSignature& signature : image_signatures) {
    if (has_at(file, signature.offset, signature.bytes)) return signature.format;
  }
  if (file.starts_with("BM") && has_bitmap_header(file, 14)) return "BMP";
  if (has_bitmap_header(file, 0) && has_at(file, 12, "\x01\0"sv)) return "DIB";
  if (is_svg(file)) return "SVG";
  return netpbm_format(file);
}

}  // namespace einkorn
