#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csetjmp>
#include <cstdio>
#include <new>
#include <span>

// jpeglib.h needs <cstdio> first.
#include <jpeglib.h>
// And this needs jpeglib.h.
#include <jerror.h>

#include "einkorn/base/error.h"
#include "einkorn/codec/image/jpeg_outline.h"
#include "einkorn/codec/image/reader.h"

namespace einkorn {
namespace {

// Each file gets a new decompressor. That takes a microsecond, and a used one would lend the last
// file's tables to a file that lacks its own.
class Decompressor {
 public:
  Decompressor(const JpegOutline& outline, Strictness strictness)
      : outline_(outline), strictness_(strictness) {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = [](j_common_ptr failed) { std::longjmp(owner_of(failed).escape_, 1); };
    errors_.emit_message = [](j_common_ptr warned, int level) {
      if (level < 0 && owner_of(warned).warns_of_damage()) warned->err->error_exit(warned);
    };
    run([&] { jpeg_create_decompress(&info); });
  }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor() { jpeg_destroy_decompress(&info); }

  void read_header() {
    const std::string_view file = outline_.bytes();
    run([&] {
      jpeg_mem_src(&info, reinterpret_cast<const JOCTET*>(file.data()), file.size());
      jpeg_read_header(&info, TRUE);
    });
  }

  // With much data at hand, libjpeg takes a faster path that says nothing of bad codes.
  void feed_in_small_pieces() {
    unfed_ = {info.src->next_input_byte, info.src->bytes_in_buffer};
    info.src->bytes_in_buffer = 0;
    info.src->fill_input_buffer = [](j_decompress_ptr hungry) -> boolean {
      std::span<const JOCTET>& unfed = owner_of(hungry).unfed_;
      if (unfed.empty()) ERREXIT(hungry, JERR_INPUT_EOF);
      hungry->src->next_input_byte = unfed.data();
      hungry->src->bytes_in_buffer = std::min<std::size_t>(unfed.size(), 500);
      unfed = unfed.subspan(hungry->src->bytes_in_buffer);
      return TRUE;
    };
  }

  // A file of several scans is read to its end here.
  void start() {
    run([&] { jpeg_start_decompress(&info); });
    // A channel gets its table at its first scan.
    const auto is_absent = [](const jpeg_component_info& c) { return c.quant_table == nullptr; };
    if (strictness_ != Strictness::lenient &&
        std::any_of(info.comp_info, info.comp_info + info.num_components, is_absent)) {
      throw CorruptDataError("the JPEG is damaged: one of its channels has no data");
    }
  }

  // After start().
  bool has_all_coefficients() const {
    if (info.progressive_mode == FALSE) return true;
    return std::all_of(info.coef_bits, info.coef_bits + info.num_components, [](const auto& bits) {
      return std::ranges::all_of(bits, [](int missing) { return missing == 0; });
    });
  }

  // Data that is left over shows only when the marker after it is looked for.
  void finish_if_at_end() {
    if (strictness_ == Strictness::lenient || info.output_scanline < info.output_height) return;
    run([&] { jpeg_finish_decompress(&info); });
  }

  // libjpeg leaves `calls` by longjmp, so they must own nothing that has a destructor.
  template <typename Calls>
  void run(Calls calls) {
    if (setjmp(escape_) != 0) fail();
    calls();
  }

  jpeg_decompress_struct info{};

 private:
  template <typename Info>
  static Decompressor& owner_of(const Info* called) {
    return *static_cast<Decompressor*>(called->client_data);
  }

  // The other warnings are of odd headers, which are common in sound files.
  bool warns_of_damage() const {
    if (strictness_ == Strictness::lenient) return false;
    const int code = errors_.msg_code;
    if (code == JWRN_EXTRANEOUS_DATA) {
      const auto* file = reinterpret_cast<const JOCTET*>(outline_.bytes().data());
      const auto offset = static_cast<std::size_t>(info.src->next_input_byte - file);
      const auto count = static_cast<unsigned>(errors_.msg_parm.i[0]);
      if (info.input_scan_number == 0 || outline_.lie_between_segments(offset, count)) return false;
      return strictness_ == Strictness::whole_file || !outline_.seem_to_be_padding(offset, count);
    }
    return code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_ARITH_BAD_CODE ||
           code == JWRN_MUST_RESYNC || code == JWRN_BOGUS_PROGRESSION || code == JWRN_JPEG_EOF;
  }

  [[noreturn]] void fail() {
    const int code = errors_.msg_code;
    if (code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    std::array<char, JMSG_LENGTH_MAX> cause{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info), cause.data());
    std::string message = fmt::format("the JPEG cannot be decoded: {}", cause.data());
    if (code == JERR_FRACT_SAMPLE_NOTIMPL) throw UnsupportedError(message);
    if (code == JERR_IMAGE_TOO_BIG) throw LimitExceededError(message);
    if (strictness_ == Strictness::decoded_rows && warns_of_damage()) {
      message += "; strict=False takes the pixels as they come";
    }
    throw CorruptDataError(message);
  }

  const JpegOutline& outline_;
  Strictness strictness_;
  std::span<const JOCTET> unfed_;
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
};

// Throws for damage, and returns whether the scans give every coefficient in full. At an eighth of
// the size every code is still read, and little else is done.
bool read_every_code(const JpegOutline& outline, Strictness strictness) {
  Decompressor checker(outline, strictness);
  jpeg_decompress_struct& info = checker.info;
  checker.read_header();
  checker.feed_in_small_pieces();
  info.scale_denom = 8;
  checker.start();
  const bool is_complete = checker.has_all_coefficients();
  checker.run([&] {
    JSAMPARRAY row = info.mem->alloc_sarray(reinterpret_cast<j_common_ptr>(&info), JPOOL_IMAGE,
                                            info.output_width * info.output_components, 1);
    for (JDIMENSION y = 0; y < info.output_height; ++y) jpeg_read_scanlines(&info, row, 1);
  });
  checker.finish_if_at_end();
  return is_complete;
}

// Zeros that are left over count as padding only if the file is whole without any of them.
void check_whole_jpeg(const JpegOutline& outline) {
  try {
    read_every_code(outline, Strictness::whole_file);
  } catch (const CorruptDataError&) {
    const std::optional<std::string> unpadded = outline.without_padding();
    if (!unpadded) throw;
    read_every_code(JpegOutline(*unpadded, Strictness::whole_file), Strictness::whole_file);
  }
}

class JpegReader final : public ImageReader {
 public:
  JpegReader(std::string_view file, Strictness strictness)
      : outline_(file, strictness),
        jpeg_(outline_, std::min(strictness, Strictness::decoded_rows)) {
    jpeg_.read_header();
    set_header(info_.image_height, info_.image_width, {info_.num_components == 1 ? 1 : 3});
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
    if (strictness == Strictness::whole_file) check_whole_jpeg(outline_);
    if (!outline_.is_closed() && !has_all_its_data()) outline_.refuse_as_cut();
  }

  PixelType stored_type() const override {
    if (info_.num_components == 4) throw UnsupportedError("a CMYK JPEG is read only as colours");
    return colour_type();
  }

 private:
  Orientation stated_orientation() const override { return find_orientation(outline_.metadata()); }

  int choose_reduction(int most) override {
    info_.scale_denom = std::bit_floor(static_cast<unsigned>(std::clamp(most, 1, 8)));
    return static_cast<int>(info_.scale_denom);
  }

  bool has_all_its_data() const {
    // Arithmetic codes may end early by design, so a cut would not show.
    if (info_.arith_code != FALSE) return false;
    try {
      return read_every_code(outline_, Strictness::decoded_rows);
    } catch (const CorruptDataError&) {
      return false;
    }
  }

  Decoding start(const PixelType& type, const Region& wanted) override {
    auto format = static_cast<PixelFormat>(type.channels);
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
    jpeg_.start();
    region_ = whole();
    if (wanted != region_ && can_decode_part()) narrow_to(wanted);
    return {region_, format};
  }

  // libjpeg estimates missing coefficients from the blocks around, which a crop would change.
  bool can_decode_part() const {
    return info_.max_h_samp_factor <= 2 && info_.max_v_samp_factor <= 2 &&
           jpeg_.has_all_coefficients();
  }

  void narrow_to(const Region& wanted) {
    // Subsampled chroma is interpolated from its neighbours, and by another rule in a thin strip.
    constexpr std::int64_t margin = 2;
    constexpr std::int64_t thinnest = 8;
    const std::int64_t right =
        std::min(whole().width, std::max(wanted.left + wanted.width + margin, thinnest));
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
    jpeg_.finish_if_at_end();
  }

  JpegOutline outline_;
  Decompressor jpeg_;
  jpeg_decompress_struct& info_ = jpeg_.info;
  Region region_;
};

}  // namespace

std::unique_ptr<ImageReader> open_jpeg(std::string_view file, Strictness strictness) {
  return std::make_unique<JpegReader>(file, strictness);
}

}  // namespace einkorn
