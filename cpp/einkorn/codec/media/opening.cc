// Chooses the reader for a sound or a video.
#include <fmt/core.h>

#include "einkorn/base/error.h"
#include "einkorn/base/modules.h"
#include "einkorn/codec/media/containers.h"
#include "einkorn/codec/media/sound_reader.h"
#include "einkorn/codec/media/video_reader.h"

namespace einkorn {
namespace {

constexpr Module ffmpeg{"ffmpeg", "video, M4A and AAC", "libavformat-dev"};

}  // namespace

SoundReader::~SoundReader() = default;
VideoReader::~VideoReader() = default;

void SoundReader::set_format(std::int64_t rate, std::int64_t channels) {
  if (rate <= 0 || channels <= 0)
    throw CorruptDataError("the sound has no sample rate or no channels");
  if (rate > max_sample_rate || channels > max_sound_channels) {
    throw LimitExceededError(
        fmt::format("the sound claims {} Hz and {} channels, and the limits are {} and {}", rate,
                    channels, max_sample_rate, max_sound_channels));
  }
  rate_ = static_cast<int>(rate);
  channels_ = static_cast<int>(channels);
}

void check_frame_count(std::int64_t count) {
  if (count > max_video_frames)
    throw LimitExceededError(fmt::format("the video has over {} frames", max_video_frames));
}

std::unique_ptr<SoundReader> open_sound(MediaFile& file) {
  const Container container = unwrap_media(file);
  if (container == Container::unknown) refuse_media(file, "a sound");
  if (container == Container::mp3) return open_mp3(file);
  if (container < Container::adts) return open_with_sndfile(file, container);
  return std::unique_ptr<SoundReader>(
      EINKORN_FROM_MODULE(ffmpeg, einkorn_open_track)(file, container));
}

std::unique_ptr<VideoReader> open_video(MediaFile& file) {
  if (find_container(file) < Container::mp4) refuse_media(file, "a video");
  const Container container = unwrap_media(file);
  // FFmpeg lists them all as it opens the file.
  if (container == Container::mp4) check_frame_count(Mp4Track(file, "vide").packets);
  return std::unique_ptr<VideoReader>(
      EINKORN_FROM_MODULE(ffmpeg, einkorn_open_video)(file, container));
}

}  // namespace einkorn
