// One stream of a file in FFmpeg, and its decoder. FFmpeg gets only this file's bytes: it may open
// no other file and no URL, and it is told which demuxer to use. One thread at a time may use one.
#pragma once

#include <memory>
#include <string>

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
}

#include "einkorn/codec/media/containers.h"

namespace einkorn {

struct FreeInFfmpeg {
  void operator()(AVFormatContext* format) const { avformat_close_input(&format); }
  void operator()(AVCodecContext* codec) const { avcodec_free_context(&codec); }
  void operator()(AVPacket* packet) const { av_packet_free(&packet); }
  void operator()(AVFrame* frame) const { av_frame_free(&frame); }
  void operator()(AVIOContext* input) const {
    av_freep(&input->buffer);
    avio_context_free(&input);
  }
};
template <typename T>
using InFfmpeg = std::unique_ptr<T, FreeInFfmpeg>;

template <typename T>
InFfmpeg<T> allocated(T* made) {
  if (made == nullptr) throw std::bad_alloc();
  return InFfmpeg<T>(made);
}

// While one lives, what FFmpeg says on this thread is not printed, and its first error is kept.
class FfmpegLog {
 public:
  FfmpegLog();
  FfmpegLog(const FfmpegLog&) = delete;
  FfmpegLog& operator=(const FfmpegLog&) = delete;
  ~FfmpegLog();

  std::string error;

 private:
  FfmpegLog* outer_;
};

class Demuxer {
 public:
  Demuxer(MediaFile& file, Container container, AVMediaType type);
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;

  AVStream& stream() const { return *stream_; }
  const AVDictionary* tags() const { return format_->metadata; }
  // False at the end. Without `with_bytes`, which is for an MP4, the packet may have any bytes.
  bool read(AVPacket& packet, bool with_bytes = true);
  // It has one thread, and stops at damage if it can.
  InFfmpeg<AVCodecContext> open_decoder() const;

  // Throws if `status` is an error.
  void check(int status, const FfmpegLog& log) const;
  [[noreturn]] void fail(const std::string& cause) const;

 private:
  int supply(std::uint8_t* out, int size);
  void choose_stream(AVMediaType type);

  MediaFile& file_;
  const char* kind_;  // For messages.
  std::int64_t position_ = 0;
  int packets_ = 0;
  const AVIndexEntry* unwanted_ = nullptr;
  InFfmpeg<AVIOContext> input_;
  InFfmpeg<AVFormatContext> format_;
  AVStream* stream_ = nullptr;
};

}  // namespace einkorn
