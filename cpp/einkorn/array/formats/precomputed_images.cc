// Chunks as raw bytes, or as images whose pixels are the voxels, row by row.
#include <fmt/core.h>
#include <spng.h>

#include <csetjmp>
#include <cstdio>
#include <cstdlib>
// This needs <cstdio> before it.
#include <jpeglib.h>

#include "einkorn/array/data/strided_copy.h"
#include "einkorn/array/formats/byte_codecs.h"
#include "einkorn/array/formats/precomputed_parts.h"
#include "einkorn/base/error.h"
#include "einkorn/codec/image/png_writer.h"

namespace einkorn::arrays {
namespace {

// Cuts a block to its extent and back. A subclass codes the elements, with `order` as their layout.
class CutChunkCodec : public ChunkCodec {
 public:
  CutChunkCodec(BlockLayout layout, Dims order)
      : layout_(std::move(layout)), order_(std::move(order)) {}

  Buffer decode(const Buffer& stored, std::span<const Index> extent) const final {
    return pad_block(layout_, decode_elements(stored, extent), extent,
                     dense_strides(extent, element_size(), order_));
  }

  Buffer encode(const Buffer& block, std::span<const Index> extent) const final {
    const Buffer elements = Buffer::allocate(bytes_in(extent));
    StridedCopy(extent, layout_.strides, dense_strides(extent, element_size(), order_),
                element_size())
        .run(block.data(), elements.data());
    return encode_elements(elements, extent);
  }

 protected:
  std::size_t element_size() const { return layout_.dtype.size; }
  std::size_t bytes_in(std::span<const Index> extent) const {
    return checked_product(extent) * element_size();
  }

 private:
  virtual Buffer decode_elements(const Buffer& stored, std::span<const Index> extent) const = 0;
  virtual Buffer encode_elements(const Buffer& elements, std::span<const Index> extent) const = 0;

  BlockLayout layout_;
  Dims order_;
};

Dims pixel_order() { return {2, 1, 0, 3}; }

class RawVoxels final : public CutChunkCodec {
 public:
  explicit RawVoxels(const BlockLayout& layout) : CutChunkCodec(layout, {3, 2, 1, 0}) {}

  bool stores_block() const override { return true; }

 private:
  Buffer decode_elements(const Buffer& stored, std::span<const Index> extent) const override {
    return ByteChain().decode(stored, bytes_in(extent));
  }
  Buffer encode_elements(const Buffer& elements, std::span<const Index> /*extent*/) const override {
    return elements;
  }
};

// libjpeg reports a failure by a jump, so run() holds nothing that needs destroying.
struct JpegTrap : jpeg_error_mgr {
  JpegTrap() : jpeg_error_mgr{} {
    jpeg_std_error(this);
    error_exit = [](j_common_ptr codec) {
      auto* trap = static_cast<JpegTrap*>(codec->err);
      trap->format_message(codec, trap->message);
      std::longjmp(trap->landing, 1);
    };
    // A warning means that the data is cut or damaged.
    emit_message = [](j_common_ptr codec, int level) {
      if (level < 0) codec->err->error_exit(codec);
    };
  }

  template <typename Work>
  bool run(Work work) {
    if (setjmp(landing) != 0) return false;
    return work();
  }

  std::jmp_buf landing{};
  char message[JMSG_LENGTH_MAX] = "it has the wrong size or number of channels";
};

class JpegVoxels final : public CutChunkCodec {
 public:
  JpegVoxels(const BlockLayout& layout, int quality)
      : CutChunkCodec(layout, pixel_order()), quality_(quality) {}

 private:
  Buffer decode_elements(const Buffer& stored, std::span<const Index> extent) const override {
    Buffer pixels = Buffer::allocate(bytes_in(extent));
    JpegTrap trap;
    jpeg_decompress_struct codec{};
    codec.err = &trap;
    const bool decoded = trap.run([&] {
      jpeg_create_decompress(&codec);
      jpeg_mem_src(&codec, stored.data(), stored.size());
      jpeg_read_header(&codec, TRUE);
      const std::size_t row_size = std::size_t{codec.image_width} * codec.num_components;
      if (codec.num_components != extent[3] || row_size * codec.image_height != pixels.size())
        return false;
      jpeg_start_decompress(&codec);
      while (codec.output_scanline < codec.output_height) {
        JSAMPROW row = pixels.data() + codec.output_scanline * row_size;
        jpeg_read_scanlines(&codec, &row, 1);
      }
      return jpeg_finish_decompress(&codec) != FALSE;
    });
    jpeg_destroy_decompress(&codec);
    if (!decoded) throw CorruptDataError(fmt::format("its JPEG is damaged: {}", trap.message));
    return pixels;
  }

  Buffer encode_elements(const Buffer& elements, std::span<const Index> extent) const override {
    JpegTrap trap;
    jpeg_compress_struct codec{};
    codec.err = &trap;
    unsigned char* output = nullptr;
    unsigned long size = 0;
    const bool encoded = trap.run([&] {
      jpeg_create_compress(&codec);
      jpeg_mem_dest(&codec, &output, &size);
      codec.image_width = static_cast<JDIMENSION>(extent[0]);
      codec.image_height = static_cast<JDIMENSION>(extent[1] * extent[2]);
      codec.input_components = static_cast<int>(extent[3]);
      codec.in_color_space = extent[3] == 1 ? JCS_GRAYSCALE : JCS_RGB;
      jpeg_set_defaults(&codec);
      jpeg_set_quality(&codec, quality_, TRUE);
      jpeg_start_compress(&codec, TRUE);
      while (codec.next_scanline < codec.image_height) {
        JSAMPROW row = elements.data() + codec.next_scanline * extent[0] * extent[3];
        jpeg_write_scanlines(&codec, &row, 1);
      }
      jpeg_finish_compress(&codec);
      return true;
    });
    jpeg_destroy_compress(&codec);
    const std::shared_ptr<void> owner(output, std::free);
    if (!encoded) throw InvalidArgumentError(fmt::format("it cannot be a JPEG: {}", trap.message));
    return {owner, output, size};
  }

  int quality_;
};

class PngVoxels final : public CutChunkCodec {
 public:
  PngVoxels(const BlockLayout& layout, int level)
      : CutChunkCodec(layout, pixel_order()), level_(level) {}

 private:
  using PngContext = std::unique_ptr<spng_ctx, void (*)(spng_ctx*)>;

  Buffer decode_elements(const Buffer& stored, std::span<const Index> extent) const override {
    const PngContext context(spng_ctx_new(0), spng_ctx_free);
    spng_ihdr header{};
    int status = spng_set_png_buffer(context.get(), stored.data(), stored.size());
    if (status == 0) status = spng_get_ihdr(context.get(), &header);
    if (status == 0 && (header.color_type != png_colour_type(extent[3]) ||
                        header.bit_depth != 8 * element_size() ||
                        Index{header.width} * header.height != checked_product(extent.first(3)))) {
      throw CorruptDataError("its PNG has the wrong size, depth or number of channels");
    }
    Buffer pixels = Buffer::allocate(bytes_in(extent));
    if (status == 0)
      status = spng_decode_image(context.get(), pixels.data(), pixels.size(), SPNG_FMT_PNG, 0);
    if (status != 0)
      throw CorruptDataError(fmt::format("its PNG is damaged: {}", spng_strerror(status)));
    return pixels;
  }

  Buffer encode_elements(const Buffer& elements, std::span<const Index> extent) const override {
    return encode_png(
        elements,
        {static_cast<std::uint32_t>(extent[0]), static_cast<std::uint32_t>(extent[1] * extent[2]),
         extent[3], element_size()},
        level_);
  }

  int level_;
};

}  // namespace

ChunkCodecPtr make_precomputed_raw(const BlockLayout& layout) {
  return std::make_shared<RawVoxels>(layout);
}

ChunkCodecPtr make_precomputed_jpeg(const BlockLayout& layout, int quality) {
  if (layout.dtype.number != DType::uint8 || (layout.shape[3] != 1 && layout.shape[3] != 3)) {
    throw InvalidArgumentError("the jpeg encoding needs uint8, and 1 or 3 channels");
  }
  return std::make_shared<JpegVoxels>(layout, quality);
}

ChunkCodecPtr make_precomputed_png(const BlockLayout& layout, int level) {
  if ((layout.dtype.number != DType::uint8 && layout.dtype.number != DType::uint16) ||
      layout.shape[3] > 4) {
    throw InvalidArgumentError("the png encoding needs uint8 or uint16, and 1 to 4 channels");
  }
  return std::make_shared<PngVoxels>(layout, level);
}

}  // namespace einkorn::arrays
