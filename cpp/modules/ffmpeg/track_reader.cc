// The first sound track of an MP4, Matroska, AVI or AAC file. A lossy encoder adds samples before a
// sound and after it. Where the container says how many, they are dropped here, since only some
// versions of FFmpeg do it.
#include <fmt/core.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <utility>
#include <vector>

#include "einkorn/base/error.h"
#include "einkorn/codec/media/containers.h"
#include "einkorn/codec/media/sound_reader.h"
#include "modules/ffmpeg/demuxer.h"

namespace einkorn {
namespace {

class TrackReader final : public SoundReader {
 public:
  TrackReader(MediaFile& file, Container container)
      : demuxer_(file, container, AVMEDIA_TYPE_AUDIO), decoder_(demuxer_.open_decoder()) {
    const AVCodecParameters& stated = *demuxer_.stream().codecpar;
    // The decoders of Opus and Vorbis know their delays.
    if (container == Container::matroska && stated.codec_id != AV_CODEC_ID_OPUS &&
        stated.codec_id != AV_CODEC_ID_VORBIS)
      delay_ = stated.initial_padding;
    if (container == Container::mp4) {
      const Mp4Track track(file, "soun");
      // Of fragments, the duration may cover only the first few, or count from long before them.
      has_duration_ = !track.has_fragments;
      has_duration_ ? find_end(track) : find_delay();
    }
    // Only a frame says for sure what the format is.
    has_unread_frame_ = decode();
    if (!has_unread_frame_) demuxer_.fail("it has no samples");
    set_format(frame_->sample_rate, frame_->ch_layout.nb_channels);
  }

  std::int64_t claimed_length() const override {
    return has_duration_ ? std::max<std::int64_t>(samples_in(demuxer_.stream().duration), 0) : 0;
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
  std::int64_t samples_in(std::int64_t ticks) const {
    return av_rescale_q(ticks, demuxer_.stream().time_base, {1, frame_->sample_rate});
  }

  // An edit list puts it before time 0.
  void find_delay() {
    AVStream& stream = demuxer_.stream();
    const AVIndexEntry* first = avformat_index_get_entry(&stream, 0);
    if (first != nullptr && first->timestamp < 0 && first->timestamp > -max_sample_rate &&
        (first->flags & AVINDEX_DISCARD_FRAME) == 0 &&
        stream.time_base.den == stream.codecpar->sample_rate)
      delay_ = static_cast<int>(-first->timestamp);
  }

  void find_end(const Mp4Track& track) {
    AVStream& stream = demuxer_.stream();
    const AVCodecDescriptor* codec = avcodec_descriptor_get(stream.codecpar->codec_id);
    const std::int64_t start = std::max<std::int64_t>(stream.start_time, 0);
    if ((codec->props & AV_CODEC_PROP_LOSSY) == 0 || stream.duration <= 0 ||
        stream.duration > INT64_MAX - start)
      return;
    // Apple's encoder counts in a tag. A program that encodes the sound again may copy that.
    std::uint64_t before = 0, after = 0, count = 0;
    const AVDictionaryEntry* tag = av_dict_get(demuxer_.tags(), "iTunSMPB", nullptr, 0);
    if (tag != nullptr &&
        std::sscanf(tag->value, "%*x %8" SCNx64 " %8" SCNx64 " %16" SCNx64, &before, &after,
                    &count) == 3 &&
        count > 0 && count >> 62 == 0 && std::cmp_equal(before + count + after, stream.duration)) {
      end_ = static_cast<std::int64_t>(before + count);
      return;
    }
    for (int i = avformat_index_get_entries_count(&stream) - 1; i >= 0; --i) {
      const AVIndexEntry& last = *avformat_index_get_entry(&stream, i);
      if ((last.flags & AVINDEX_DISCARD_FRAME) != 0) continue;
      // An edit list's times are rounded, often to milliseconds. A packet's are exact.
      const std::int64_t end = start + stream.duration;
      const std::int64_t exact = av_sat_add64(last.timestamp, track.last_packet_ticks);
      const std::int64_t apart = av_sat_sub64(std::max(exact, end), std::min(exact, end));
      if (track.edit_ticks_a_second > 0 &&
          apart <= stream.time_base.den / track.edit_ticks_a_second + 1) {
        end_ = exact;
      } else if (last.timestamp < end) {
        // Otherwise the duration is wrong.
        end_ = end;
      }
      return;
    }
  }

  // Null at the end.
  const AVPacket* next_packet() {
    if (!demuxer_.read(*packet_)) return nullptr;
    if (const int delay = std::exchange(delay_, 0); delay > 0) {
      std::uint8_t* skips =
          av_packet_get_side_data(packet_.get(), AV_PKT_DATA_SKIP_SAMPLES, nullptr);
      if (skips == nullptr)
        skips = av_packet_new_side_data(packet_.get(), AV_PKT_DATA_SKIP_SAMPLES, 10);
      if (skips == nullptr) throw std::bad_alloc();
      std::memcpy(skips, &delay, sizeof delay);
    }
    return packet_.get();
  }

  // False at the end.
  bool decode() {
    const FfmpegLog log;
    while (true) {
      const int status = avcodec_receive_frame(decoder_.get(), frame_.get());
      if (status == AVERROR_EOF) return false;
      if (status == AVERROR(EAGAIN)) {
        demuxer_.check(avcodec_send_packet(decoder_.get(), next_packet()), log);
        continue;
      }
      demuxer_.check(status, log);
      if (end_ && frame_->pts != AV_NOPTS_VALUE) {
        frame_->nb_samples = static_cast<int>(std::clamp<std::int64_t>(
            samples_in(av_sat_sub64(*end_, frame_->pts)), 0, frame_->nb_samples));
      }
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
  bool has_duration_ = false;
  int delay_ = 0;                    // In samples, until the first packet is read.
  std::optional<std::int64_t> end_;  // In the track's time.
  std::vector<float> samples_;
};

}  // namespace

SoundReader* einkorn_open_track(MediaFile& file, Container container) {
  return new TrackReader(file, container);
}

}  // namespace einkorn
