#include "modules/ffmpeg/demuxer.h"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "einkorn/base/error.h"
#include "einkorn/base/text.h"
#include "einkorn/codec/media/video_reader.h"

namespace einkorn {
namespace {

thread_local FfmpegLog* current_log = nullptr;

void take_message(void* speaker, int level, const char* format, va_list values) {
  if (current_log == nullptr) return av_log_default_callback(speaker, level, format, values);
  if ((level & 0xff) > AV_LOG_ERROR || !current_log->error.empty()) return;
  std::array<char, 160> text{};
  std::vsnprintf(text.data(), text.size(), format, values);
  current_log->error = trim(text.data());
}

[[maybe_unused]] const bool takes_messages = (av_log_set_callback(take_message), true);

const char* demuxer_name(Container container) {
  if (container == Container::adts) return "aac";
  return container == Container::mp4 ? "mov" : container == Container::avi ? "avi" : "matroska";
}

}  // namespace

FfmpegLog::FfmpegLog() : outer_(std::exchange(current_log, this)) {}
FfmpegLog::~FfmpegLog() { current_log = outer_; }

Demuxer::Demuxer(MediaFile& file, Container container, AVMediaType type)
    : file_(file), kind_(type == AVMEDIA_TYPE_VIDEO ? "video" : "sound") {
  const FfmpegLog log;
  constexpr int buffer_bytes = 4096;
  const auto read = [](void* self, std::uint8_t* out, int size) {
    return static_cast<Demuxer*>(self)->supply(out, size);
  };
  const auto seek = [](void* self, std::int64_t offset, int from) -> std::int64_t {
    auto& demuxer = *static_cast<Demuxer*>(self);
    if (from == AVSEEK_SIZE) return static_cast<std::int64_t>(demuxer.file_.size());
    return (from & ~AVSEEK_FORCE) == SEEK_SET ? demuxer.position_ = offset : AVERROR(EINVAL);
  };
  input_ = allocated(avio_alloc_context(static_cast<unsigned char*>(av_malloc(buffer_bytes)),
                                        buffer_bytes, 0, this, read, nullptr, seek));
  if (input_->buffer == nullptr) throw std::bad_alloc();
  input_->direct = 1;
  AVFormatContext* format = allocated(avformat_alloc_context()).release();
  format->pb = input_.get();
  format->protocol_whitelist = av_strdup("none");
  format->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
    return AVERROR(EPERM);
  };
  // These containers frame their pictures and time them.
  if (type == AVMEDIA_TYPE_VIDEO) format->flags |= AVFMT_FLAG_NOPARSE | AVFMT_FLAG_NOFILLIN;
  const int status =
      avformat_open_input(&format, "", av_find_input_format(demuxer_name(container)), nullptr);
  format_.reset(format);
  check(status, log);
  choose_stream(type);
}

int Demuxer::supply(std::uint8_t* out, int size) {
  const bool is_unwanted = unwanted_ != nullptr && unwanted_->pos == position_ &&
                           unwanted_->size == size &&
                           (out < input_->buffer || out >= input_->buffer + input_->buffer_size);
  const auto count =
      is_unwanted ? size
                  : static_cast<int>(file_.read(position_, {out, static_cast<std::size_t>(size)}));
  position_ += count;
  return count > 0 ? count : AVERROR_EOF;
}

// The first of its type that is no cover picture.
void Demuxer::choose_stream(AVMediaType type) {
  for (AVStream* stream : std::span(format_->streams, format_->nb_streams)) {
    const bool fits = stream->codecpar->codec_type == type &&
                      (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) == 0;
    if (fits && stream_ == nullptr) stream_ = stream;
    if (stream != stream_) stream->discard = AVDISCARD_ALL;
  }
  if (stream_ == nullptr) throw UnsupportedError(fmt::format("the file has no {}", kind_));
}

bool Demuxer::read(AVPacket& packet, bool with_bytes) {
  const FfmpegLog log;
  const AVIndexEntry* entry = with_bytes ? nullptr : avformat_index_get_entry(stream_, packets_++);
  const AVIndexEntry expected = entry != nullptr ? *entry : AVIndexEntry{};
  int status = 0;
  unwanted_ = &expected;
  do {
    av_packet_unref(&packet);
    status = av_read_frame(format_.get(), &packet);
  } while (status >= 0 && packet.stream_index != stream_->index);
  unwanted_ = nullptr;
  file_.rethrow();
  // A demuxer goes on after damage, and only says so.
  if (!log.error.empty()) check(AVERROR_INVALIDDATA, log);
  if (status == AVERROR_EOF) return false;
  check(status, log);
  if ((packet.flags & AV_PKT_FLAG_CORRUPT) != 0) fail("a packet is incomplete");
  return true;
}

InFfmpeg<AVCodecContext> Demuxer::open_decoder() const {
  const FfmpegLog log;
  const AVCodecParameters& stated = *stream_->codecpar;
  const AVCodec* codec = avcodec_find_decoder(stated.codec_id);
  if (codec == nullptr)
    throw UnsupportedError(fmt::format("FFmpeg has no decoder for the {}'s codec, {}", kind_,
                                       avcodec_get_name(stated.codec_id)));
  if (std::int64_t{stated.height} * stated.width > max_frame_pixels) {
    throw LimitExceededError(fmt::format("the video claims {} x {} pixels, and the limit is {}",
                                         stated.height, stated.width, max_frame_pixels));
  }
  InFfmpeg<AVCodecContext> decoder = allocated(avcodec_alloc_context3(codec));
  check(avcodec_parameters_to_context(decoder.get(), &stated), log);
  decoder->thread_count = 1;
  decoder->pkt_timebase = stream_->time_base;
  decoder->max_pixels = max_frame_pixels;
  decoder->flags |= AV_CODEC_FLAG_BITEXACT;
  // After a seek, a sound H.264 stream may drop pictures that it never had. It marks damaged
  // frames.
  if (stated.codec_id != AV_CODEC_ID_H264) decoder->err_recognition = AV_EF_EXPLODE;
  check(avcodec_open2(decoder.get(), codec, nullptr), log);
  return decoder;
}

void Demuxer::check(int status, const FfmpegLog& log) const {
  file_.rethrow();
  if (status >= 0) return;
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  av_strerror(status, text.data(), text.size());
  const std::string cause = log.error.empty() ? text.data() : log.error;
  if (status == AVERROR_PATCHWELCOME || status == AVERROR(ENOSYS)) {
    throw UnsupportedError(
        fmt::format("FFmpeg cannot decode the {}: {}", kind_, quote(cause, 160)));
  }
  fail(quote(cause, 160));
}

void Demuxer::fail(const std::string& cause) const {
  throw CorruptDataError(fmt::format("the {} is damaged or cut: {}", kind_, cause));
}

}  // namespace einkorn
