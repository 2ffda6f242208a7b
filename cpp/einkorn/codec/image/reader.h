// Decodes image files, whole or in part.
//
// A reader serves one file, once, on one thread: open_image, prepare, read.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "einkorn/base/dtype.h"
#include "einkorn/codec/image/exif.h"

namespace einkorn {

// A file that claims more is refused when it is opened.
inline constexpr std::int64_t max_image_pixels = std::int64_t{1} << 28;

// Which damage is an error. A file that is cut before its last pixel always is.
enum class Strictness : std::uint8_t {
  lenient,       // Only what the decoder cannot get past.
  decoded_rows,  // Also what it notices on its way to the end of the wanted region.
  whole_file,    // All that it can notice, when the file is opened.
};

// For the argument `strict`.
inline Strictness strictness_of(std::optional<bool> strict) {
  if (!strict) return Strictness::decoded_rows;
  return *strict ? Strictness::whole_file : Strictness::lenient;
}

struct PixelType {
  std::size_t bytes() const { return static_cast<std::size_t>(channels) * dtype_size(dtype); }

  int channels = 3;  // Grey, grey and alpha, RGB or RGBA.
  // Colours fill the range of uint8 or of uint16. Values of another dtype are never converted.
  DType dtype = DType::uint8;
  bool is_stored = false;  // Only in what stored_type() gives.
};

// Up to rgba, the value is the number of channels.
enum class PixelFormat : std::uint8_t { grey = 1, grey_alpha, rgb, rgba, inverted_cmyk };

// A place at y in the full image is at top + y / factor in the reduced one.
struct Reduction {
  int factor = 1;
  double top = 0;
  double left = 0;
};

class ImageReader {
 public:
  ImageReader(const ImageReader&) = delete;
  ImageReader& operator=(const ImageReader&) = delete;
  virtual ~ImageReader();

  // From now on, sizes, regions and pixels are those of the image as its metadata turns it.
  void orient() { orientation_ = stated_orientation(); }

  // From now on, they are those of the image at up to `most` times less than its size, if the
  // format can give that for less work. Call it once, before prepare().
  Reduction reduce(int most);

  std::int64_t height() const { return orientation_.transposes ? width_ : height_; }
  std::int64_t width() const { return orientation_.transposes ? height_ : width_; }
  // The smallest that loses nothing. Palettes and CMYK count as RGB.
  const PixelType& colour_type() const { return colour_type_; }
  // The values of the file itself: a palette's indices, and booleans for one bit of grey.
  virtual PixelType stored_type() const { return colour_type_; }

  // Returns the region that read() will write, which contains `wanted`. The wanted pixels do not
  // depend on the region, and errors do only as far as Strictness::decoded_rows says.
  Region prepare(const PixelType& type, const Region& wanted);
  // Writes the prepared region, row after row without gaps.
  void read(std::uint8_t* pixels);

 protected:
  struct Decoding {
    Region region;
    PixelFormat format = PixelFormat::rgb;
    bool is_deep = false;  // Its values have 16 bits, which only a request for them allows.
  };

  ImageReader() = default;
  // Throws if the size is past the limit.
  void set_header(std::int64_t height, std::int64_t width, const PixelType& colour_type);
  // Subclasses deal only in the pixels as they are stored.
  Region whole() const { return {0, 0, height_, width_}; }

 private:
  virtual Orientation stated_orientation() const { return {}; }
  // Returns the factor. Each side is divided by it, and rounded up.
  virtual int choose_reduction(int /*most*/) { return 1; }
  // Says what decode() will write: as near to the request as the format allows.
  virtual Decoding start(const PixelType& type, const Region& wanted) = 0;
  virtual void decode(std::uint8_t* pixels) = 0;

  void read_as_stored(std::uint8_t* pixels);

  std::int64_t height_ = 0;
  std::int64_t width_ = 0;
  PixelType colour_type_;
  Orientation orientation_;
  PixelType wanted_type_;
  Decoding decoding_;
};

// These read the header. `file` must outlive the reader. open_image goes by the first bytes.
std::unique_ptr<ImageReader> open_image(std::string_view file,
                                        Strictness strictness = Strictness::decoded_rows);
std::unique_ptr<ImageReader> open_jpeg(std::string_view file, Strictness strictness);
std::unique_ptr<ImageReader> open_png(std::string_view file, Strictness strictness);
std::unique_ptr<ImageReader> open_webp(std::string_view file, Strictness strictness);
std::unique_ptr<ImageReader> open_gif(std::string_view file, Strictness strictness);
std::unique_ptr<ImageReader> open_bmp(std::string_view file, Strictness strictness);
std::unique_ptr<ImageReader> open_netpbm(std::string_view file, Strictness strictness);

// These are in modules (base/modules.h). The caller owns the result.
extern "C" {
ImageReader* einkorn_open_avif(std::string_view file, Strictness strictness);
ImageReader* einkorn_open_tiff(std::string_view file, Strictness strictness);
}

}  // namespace einkorn
