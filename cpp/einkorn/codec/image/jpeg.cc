#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>

// jpeglib.h needs <cstdio> first.
#include <jpeglib.h>
// And this needs jpeglib.h.
#include <jerror.h>

#include "einkorn/base/error.h"
#include "einkorn/codec/image/reader.h"

namespace einkorn {
namespace {

// Each scan of a progressive file is a pass over the whole image, and may take only a few bytes.
constexpr int max_jpeg_scans = 256;

// Follows the markers to the end of the image. libjpeg would find these faults only in the rows
// that it is asked for, and a file must not be good or bad according to the crop.
void check_jpeg_markers(std::string_view file) {
  constexpr int first_segment = 0xc0;
  constexpr int start_of_image = 0xd8;
  constexpr int start_of_scan = 0xda;
  const auto byte = [&](std::size_t at) { return static_cast<std::uint8_t>(file[at]); };
  int scans = 0;
  int restarts = 0;
  for (std::size_t at = file.find('\xff', 2); at < file.size() - 1; at = file.find('\xff', at)) {
    const int marker = byte(++at);
    if (marker <= 1 || marker == 0xff) continue;
    if (marker == JPEG_EOI) return;
    const bool is_restart = marker >= JPEG_RST0 && marker < start_of_image;
    if (is_restart && marker == JPEG_RST0 + restarts++ % 8) continue;
    if (is_restart || marker < first_segment || marker == start_of_image) {
      throw CorruptDataError(fmt::format(
          "the JPEG is damaged: the marker {:#04x} is out of place at byte {}", marker, at));
    }
    if (marker == start_of_scan) {
      restarts = 0;
      if (++scans > max_jpeg_scans) {
        throw LimitExceededError(fmt::format("the JPEG has over {} scans", max_jpeg_scans));
      }
    }
    if (at + 2 >= file.size()) break;
    at += 1 + (std::size_t{byte(at + 1)} << 8 | byte(at + 2));
  }
  throw CorruptDataError(fmt::format("the JPEG is cut short after {} bytes", file.size()));
}

// Each file gets a new decompressor. That takes a microsecond, and a used one would lend the last
// file's tables to a file that lacks its own.
class Decompressor {
 public:
  Decompressor() {
    info.err = jpeg_std_error(&errors_);
    info.client_data = &escape_;
    errors_.error_exit = [](j_common_ptr failed) {
      std::longjmp(*static_cast<std::jmp_buf*>(failed->client_data), 1);
    };
    errors_.emit_message = [](j_common_ptr, int) {};
    run([&] { jpeg_create_decompress(&info); });
  }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor() { jpeg_destroy_decompress(&info); }

  // Other warnings, such as that of bytes between segments, are common in sound files.
  void fail_on_damaged_data() {
    errors_.emit_message = [](j_common_ptr warned, int /*level*/) {
      const int code = warned->err->msg_code;
      if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_ARITH_BAD_CODE ||
          code == JWRN_MUST_RESYNC) {
        warned->err->error_exit(warned);
      }
    };
  }

  // Call it within run.
  void read_header(std::string_view file) {
    jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_read_header(&info, TRUE);
  }

  // libjpeg leaves `calls` by longjmp, so they must own nothing that has a destructor.
  template <typename Calls>
  void run(Calls calls) {
    if (setjmp(escape_) != 0) fail();
    calls();
  }

  jpeg_decompress_struct info{};

 private:
  [[noreturn]] void fail() {
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info), message.data());
    throw CorruptDataError(fmt::format("the JPEG cannot be decoded: {}", message.data()));
  }

  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
};

class JpegReader final : public ImageReader {
 public:
  explicit JpegReader(std::string_view file) : file_(file) {
    jpeg_.run([&] { jpeg_.read_header(file); });
    set_header(info_.image_height, info_.image_width, info_.num_components == 1 ? 1 : 3);
    check_jpeg_markers(file);
    std::size_t blocks = 0;
    for (int c = 0; c < info_.num_components; ++c) {
      blocks +=
          std::size_t{info_.comp_info[c].width_in_blocks} * info_.comp_info[c].height_in_blocks;
    }
    // A Huffman code has at least one bit.
    if (info_.arith_code == FALSE && blocks / 8 > file.size()) {
      throw CorruptDataError(fmt::format("the JPEG claims {} x {} pixels, but has only {} bytes",
                                         height(), width(), file.size()));
    }
  }

  // At an eighth of the size every code is still read, and little else is done.
  void check_strictly() const override {
    Decompressor checker;
    checker.fail_on_damaged_data();
    jpeg_decompress_struct& info = checker.info;
    checker.run([&] {
      checker.read_header(file_);
      info.scale_denom = 8;
      jpeg_start_decompress(&info);
      JSAMPARRAY row = info.mem->alloc_sarray(reinterpret_cast<j_common_ptr>(&info), JPOOL_IMAGE,
                                              info.output_width * info.output_components, 1);
      for (JDIMENSION y = 0; y < info.output_height; ++y) jpeg_read_scanlines(&info, row, 1);
    });
  }

 private:
  Decoding start(PixelFormat format, const Region& wanted) override {
    if (info_.num_components == 4) {
      info_.out_color_space = JCS_CMYK;
      format = PixelFormat::inverted_cmyk;
    } else if (format == PixelFormat::rgba) {
      info_.out_color_space = JCS_EXT_RGBA;
    } else if (format != PixelFormat::rgb && info_.num_components == 1) {
      info_.out_color_space = JCS_GRAYSCALE;
      format = PixelFormat::grey;
    } else {
      // The luma plane is not the grey of the RGB pixels, where those are clipped.
      info_.out_color_space = JCS_RGB;
      format = PixelFormat::rgb;
    }
    jpeg_.run([&] { jpeg_start_decompress(&info_); });
    region_ = whole();
    if (wanted != region_ && can_decode_part()) narrow_to(wanted);
    return {region_, format};
  }

  bool can_decode_part() const {
    if (info_.max_h_samp_factor > 2 || info_.max_v_samp_factor > 2) return false;
    if (info_.progressive_mode == FALSE) return true;
    // libjpeg estimates missing coefficients from the blocks around, which a crop would change.
    return std::all_of(info_.coef_bits, info_.coef_bits + info_.num_components,
                       [](const auto& bits) {
                         return std::ranges::all_of(bits, [](int missing) { return missing == 0; });
                       });
  }

  void narrow_to(const Region& wanted) {
    // Subsampled chroma is interpolated from its neighbours, and by another rule in a thin strip.
    constexpr std::int64_t margin = 2;
    constexpr std::int64_t thinnest = 8;
    const std::int64_t right =
        std::min(width(), std::max(wanted.left + wanted.width + margin, thinnest));
    const std::int64_t left =
        std::max<std::int64_t>(0, std::min(wanted.left - margin, right - thinnest));
    auto first = static_cast<JDIMENSION>(left);
    auto count = static_cast<JDIMENSION>(right - left);
    jpeg_.run([&] { jpeg_crop_scanline(&info_, &first, &count); });
    region_ = {wanted.top, first, wanted.height, count};
  }

  // Whatever lies below the region is never read.
  void decode(std::uint8_t* pixels) override {
    jpeg_.run([&] {
      if (region_.top > 0) jpeg_skip_scanlines(&info_, static_cast<JDIMENSION>(region_.top));
      const std::int64_t stride = region_.width * info_.output_components;
      std::array<JSAMPROW, 16> rows{};
      for (std::int64_t y = 0; y < region_.height;) {
        const std::int64_t count = std::min(std::ssize(rows), region_.height - y);
        for (std::int64_t i = 0; i < count; ++i) rows[i] = pixels + (y + i) * stride;
        const JDIMENSION got =
            jpeg_read_scanlines(&info_, rows.data(), static_cast<JDIMENSION>(count));
        if (got == 0) throw CorruptDataError("the JPEG ends before its last row");
        y += got;
      }
    });
  }

  std::string_view file_;
  Decompressor jpeg_;
  jpeg_decompress_struct& info_ = jpeg_.info;
  Region region_;
};

}  // namespace

std::unique_ptr<ImageReader> open_jpeg(std::string_view file) {
  return std::make_unique<JpegReader>(file);
}

}  // namespace einkorn
