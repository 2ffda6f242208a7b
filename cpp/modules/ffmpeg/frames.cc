#include "modules/ffmpeg/frames.h"

#include <fmt/core.h>

#include <cstring>

extern "C" {
#include <libavutil/pixdesc.h>
}

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

// Those of red and of blue. A stream that names no matrix has that of BT.601.
std::pair<double, double> luma_shares(AVColorSpace matrix) {
  switch (matrix) {
    case AVCOL_SPC_BT709:
      return {0.2126, 0.0722};
    case AVCOL_SPC_BT2020_NCL:
      return {0.2627, 0.0593};
    case AVCOL_SPC_SMPTE240M:
      return {0.212, 0.087};
    case AVCOL_SPC_FCC:
      return {0.3, 0.11};
    default:
      if (matrix < AVCOL_SPC_YCGCO) return {0.299, 0.114};
      throw UnsupportedError(fmt::format("the video's colour matrix, number {}, is not read",
                                         static_cast<int>(matrix)));
  }
}

std::span<const std::uint8_t> display_matrix(const AVStream& stream) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
  const AVPacketSideData* found =
      av_packet_side_data_get(stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data,
                              AV_PKT_DATA_DISPLAYMATRIX);
  return found != nullptr ? std::span(found->data, found->size) : std::span<std::uint8_t>();
#else
  std::size_t size = 0;
  const std::uint8_t* found = av_stream_get_side_data(&stream, AV_PKT_DATA_DISPLAYMATRIX, &size);
  return {found, size};
#endif
}

}  // namespace

YuvFrame as_yuv(const AVFrame& frame) {
  const AVPixFmtDescriptor& format = *av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
  const int depth = format.comp[0].depth;
  const bool is_grey = format.nb_components == 1;
  const bool is_planar = is_grey || (format.nb_components >= 3 && format.comp[2].plane == 2);
  if (!is_planar || (format.flags & ~(AV_PIX_FMT_FLAG_PLANAR | AV_PIX_FMT_FLAG_ALPHA)) != 0 ||
      depth < 8 || depth > 16 || format.comp[0].shift != 0) {
    throw UnsupportedError(fmt::format(
        "the video's pixels are {}, and only planar YUV and grey are read", format.name));
  }
  const auto [red, blue] = luma_shares(frame.colorspace);
  return {.height = frame.height,
          .width = frame.width,
          .planes = {frame.data[0], is_grey ? nullptr : frame.data[1],
                     is_grey ? nullptr : frame.data[2]},
          .strides = {frame.linesize[0], frame.linesize[1], frame.linesize[2]},
          .depth = depth,
          .chroma_down = format.log2_chroma_h,
          .chroma_across = format.log2_chroma_w,
          .has_full_range = frame.color_range == AVCOL_RANGE_JPEG || is_grey ||
                            std::string_view(format.name).starts_with("yuvj"),
          .red_share = red,
          .blue_share = blue};
}

// The matrix puts the stored (x, y) at (a x + c y, b x + d y).
Orientation orientation_of(const AVStream& stream) {
  const std::span<const std::uint8_t> stored = display_matrix(stream);
  std::array<std::int32_t, 5> matrix{};
  if (stored.size() < sizeof matrix) return {};
  std::memcpy(matrix.data(), stored.data(), sizeof matrix);
  const auto [a, b, unused, c, d] = matrix;
  if (a == 0 && d == 0 && b != 0) return {c < 0, b < 0, true};
  return b == 0 && c == 0 ? Orientation{d < 0, a < 0, false} : Orientation();
}

}  // namespace einkorn
