// Decodes chosen frames of a video. They are counted in the order of display. A reader serves one
// file, once, on one thread: open_video, choose, and then next for each chosen frame.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "einkorn/codec/image/orientation.h"
#include "einkorn/codec/media/containers.h"

namespace einkorn {

inline constexpr std::int64_t max_video_frames = std::int64_t{1} << 22;
inline constexpr std::int64_t max_frame_pixels = std::int64_t{1} << 26;

struct YuvFrame {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::array<const std::uint8_t*, 3> planes{};  // A grey frame has only the first.
  std::array<std::int64_t, 3> strides{};
  int depth = 8;        // Past 8 bits, a value takes two bytes.
  int chroma_down = 0;  // The logarithm of the pixels that share a chroma value.
  int chroma_across = 0;
  bool has_full_range = false;
  double red_share = 0.299;  // Of the luma.
  double blue_share = 0.114;
};

class VideoReader {
 public:
  VideoReader() = default;
  VideoReader(const VideoReader&) = delete;
  VideoReader& operator=(const VideoReader&) = delete;
  virtual ~VideoReader();

  // When each frame is shown, in seconds. There is at least one.
  virtual const std::vector<double>& times() const = 0;
  virtual Orientation orientation() const = 0;

  // They may come in any order, and repeat.
  virtual void choose(std::vector<std::int64_t> frames) = 0;
  // It lasts until the next call. Damage to a frame that an earlier one was made from may show only
  // with the last.
  virtual YuvFrame next() = 0;
};

// Throws if it is past the limit.
void check_frame_count(std::int64_t count);

// `file` must outlive the reader.
std::unique_ptr<VideoReader> open_video(MediaFile& file);
// This is in a module (base/modules.h). The caller owns the result.
extern "C" VideoReader* einkorn_open_video(MediaFile& file, Container container);

}  // namespace einkorn
