// The first sound track of an MP4, Matroska, AVI or AAC file.
#include <fmt/core.h>

#include <utility>
#include <vector>

#include "einkorn/base/error.h"
#include "einkorn/codec/media/sound_reader.h"
#include "modules/ffmpeg/demuxer.h"

namespace einkorn {
namespace {

class TrackReader final : public SoundReader {
 public:
  TrackReader(MediaFile& file, Container container)
      : demuxer_(file, container, AVMEDIA_TYPE_AUDIO), decoder_(demuxer_.open_decoder()) {
    // Only a frame says for sure what the format is.
    has_unread_frame_ = decode();
    if (!has_unread_frame_) demuxer_.fail("it has no samples");
    set_format(frame_->sample_rate, frame_->ch_layout.nb_channels);
  }

  std::span<const float> read(std::int64_t /*most*/) override {
    if (!std::exchange(has_unread_frame_, false) && !decode()) return {};
    if (frame_->sample_rate != rate() || frame_->ch_layout.nb_channels != channels()) {
      throw UnsupportedError("the sound changes its sample rate or its channels");
    }
    switch (const auto format = static_cast<AVSampleFormat>(frame_->format);
            av_get_packed_sample_fmt(format)) {
      case AV_SAMPLE_FMT_U8:
        return interleaved<std::uint8_t>(128, 0x1p-7F);
      case AV_SAMPLE_FMT_S16:
        return interleaved<std::int16_t>(0, 0x1p-15F);
      case AV_SAMPLE_FMT_S32:
        return interleaved<std::int32_t>(0, 0x1p-31F);
      case AV_SAMPLE_FMT_FLT:
        return interleaved<float>(0, 1);
      case AV_SAMPLE_FMT_DBL:
        return interleaved<double>(0, 1);
      default:
        throw UnsupportedError(
            fmt::format("samples of the format {} are not read", av_get_sample_fmt_name(format)));
    }
  }

 private:
  // False at the end.
  bool decode() {
    const FfmpegLog log;
    while (true) {
      const int status = avcodec_receive_frame(decoder_.get(), frame_.get());
      if (status == AVERROR_EOF) return false;
      if (status == AVERROR(EAGAIN)) {
        demuxer_.check(
            avcodec_send_packet(decoder_.get(), demuxer_.read(*packet_) ? packet_.get() : nullptr),
            log);
        continue;
      }
      demuxer_.check(status, log);
      if (frame_->nb_samples > 0) return true;
    }
  }

  template <typename Sample>
  std::span<const float> interleaved(float middle, float scale) {
    const bool is_planar =
        av_sample_fmt_is_planar(static_cast<AVSampleFormat>(frame_->format)) != 0;
    const std::size_t count = frame_->nb_samples;
    const std::size_t width = channels();
    samples_.resize(count * width);
    for (std::size_t c = 0; c < width; ++c) {
      const auto* in = reinterpret_cast<const Sample*>(frame_->extended_data[is_planar ? c : 0]) +
                       (is_planar ? 0 : c);
      for (std::size_t i = 0; i < count; ++i)
        samples_[i * width + c] =
            (static_cast<float>(in[is_planar ? i : i * width]) - middle) * scale;
    }
    return samples_;
  }

  Demuxer demuxer_;
  InFfmpeg<AVCodecContext> decoder_;
  InFfmpeg<AVPacket> packet_ = allocated(av_packet_alloc());
  InFfmpeg<AVFrame> frame_ = allocated(av_frame_alloc());
  bool has_unread_frame_ = false;
  std::vector<float> samples_;
};

}  // namespace

SoundReader* einkorn_open_track(MediaFile& file, Container container) {
  return new TrackReader(file, container);
}

}  // namespace einkorn
