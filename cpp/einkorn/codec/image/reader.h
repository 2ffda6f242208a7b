// Decodes JPEG, PNG and WebP files to 8-bit pixels, whole or in part.
//
// A reader serves one file, once, on one thread: open_image, prepare, read.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace einkorn {

// A file that claims more is refused when it is opened.
inline constexpr std::int64_t max_image_pixels = std::int64_t{1} << 28;

struct Region {
  std::int64_t top = 0;
  std::int64_t left = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;

  bool operator==(const Region&) const = default;
};

// Up to rgba, the value is the number of channels.
enum class PixelFormat : std::uint8_t { grey = 1, grey_alpha, rgb, rgba, inverted_cmyk };

class ImageReader {
 public:
  ImageReader(const ImageReader&) = delete;
  ImageReader& operator=(const ImageReader&) = delete;
  virtual ~ImageReader();

  std::int64_t height() const { return height_; }
  std::int64_t width() const { return width_; }
  // The fewest that lose nothing. Palettes and CMYK count as RGB.
  int channels() const { return channels_; }

  // Reads the whole file, and throws for any damage that shows and that decoding would let pass.
  virtual void check_strictly() const {}

  // Asks for `wanted` as grey, grey and alpha, RGB or RGBA. Returns the region that read() will
  // write, which contains it. Neither the wanted pixels nor any error depend on the region.
  Region prepare(int channels, const Region& wanted);
  // Writes the prepared region, row after row without gaps.
  void read(std::uint8_t* pixels);

 protected:
  struct Decoding {
    Region region;
    PixelFormat format = PixelFormat::rgb;
  };

  ImageReader() = default;
  // Throws if the size is past the limit.
  void set_header(std::int64_t height, std::int64_t width, int channels);
  Region whole() const { return {0, 0, height_, width_}; }

 private:
  // Says what decode() will write: as near to the request as the format allows.
  virtual Decoding start(PixelFormat format, const Region& wanted) = 0;
  virtual void decode(std::uint8_t* pixels) = 0;

  std::int64_t height_ = 0;
  std::int64_t width_ = 0;
  int channels_ = 0;
  PixelFormat wanted_format_ = PixelFormat::rgb;
  Decoding decoding_;
};

// These read the header. `file` must outlive the reader. open_image goes by the first bytes.
std::unique_ptr<ImageReader> open_image(std::string_view file);
std::unique_ptr<ImageReader> open_jpeg(std::string_view file);
std::unique_ptr<ImageReader> open_png(std::string_view file);
std::unique_ptr<ImageReader> open_webp(std::string_view file);

}  // namespace einkorn
