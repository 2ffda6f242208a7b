// DecodeVideo and RandomClip. Only the region that later ops keep is turned into RGB.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "einkorn/base/interpreter.h"
#include "einkorn/ops/file_bytes.h"
#include "einkorn/ops/image/image_op.h"
#include "einkorn/ops/kernels/yuv.h"
#include "einkorn/ops/memory.h"

namespace einkorn::ops {
namespace {

using FrameNumbers = std::vector<std::int64_t>;

class VideoFile final : public PixelSource {
 public:
  VideoFile(MediaFile file, bool orients)
      : file_(std::move(file)),
        reader_((unlock_interpreter(), open_video(file_))),
        orientation_(orients ? reader_->orientation() : Orientation()) {}

  const std::vector<double>& times() const { return reader_->times(); }

  // It decodes the first, since only a frame says for sure what the size is.
  static PendingImage clip_of(std::unique_ptr<VideoFile> video, FrameNumbers frames) {
    const std::int64_t count = std::ssize(frames);
    video->reader_->choose(std::move(frames));
    video->frame_ = video->reader_->next();
    video->whole_ = {0, 0, video->frame_.height, video->frame_.width};
    const Region upright = video->orientation_.to_upright(video->whole_, video->whole_);
    const Shape shape{count, upright.height, upright.width, 3};
    return {std::move(video), Tensor{{}, shape}};
  }

  PixelRows fetch(std::int64_t frame, const Region& region, std::uint8_t* spare) override {
    if (frame > 0) frame_ = reader_->next();
    if (frame_.height != whole_.height || frame_.width != whole_.width)
      throw UnsupportedError("the video changes its size within the clip");
    const std::size_t bytes = region.height * region.width * 3;
    if (spare == nullptr) spare = (pixels_ = scratch(Scratch::decoded, bytes)).data();
    if (orientation_ == Orientation()) {
      kernels::yuv_to_rgb(frame_, region, spare);
    } else {
      const Region stored = orientation_.to_stored(region, whole_);
      const Buffer turned = Buffer::allocate(bytes);
      kernels::yuv_to_rgb(frame_, stored, turned.data());
      orientation_.copy_upright(turned.data(), stored.height, stored.width, 3, spare);
    }
    return {spare, static_cast<std::size_t>(region.width * 3)};
  }

 private:
  MediaFile file_;
  std::unique_ptr<VideoReader> reader_;
  Orientation orientation_;
  YuvFrame frame_;
  Region whole_;
  Buffer pixels_;
};

class VideoOp : public ImageOp {
 public:
  explicit VideoOp(Parameters& given) : ImageOp(given), orients_(given.get<bool>("orient")) {}

  bool decodes() const final { return true; }
  bool takes_lent_file() const final { return keys()[0].empty(); }

  void plan(PendingImages& images, Random* random) const final {
    // One word serves every key, so videos of one length get one clip.
    const std::uint64_t word = random != nullptr ? random->next() : 0;
    for_each_key([&](const std::string& key) {
      auto video = std::make_unique<VideoFile>(media_in(value_at(images.element(), key)), orients_);
      FrameNumbers frames = choose(video->times(), word);
      images.add(key, VideoFile::clip_of(std::move(video), std::move(frames)));
    });
  }

 private:
  virtual FrameNumbers choose(const std::vector<double>& times, std::uint64_t word) const = 0;

  bool orients_;
};

class DecodeVideo final : public VideoOp {
 public:
  explicit DecodeVideo(Parameters& given)
      : VideoOp(given),
        indices_(given.get<std::optional<FrameNumbers>>("indices")),
        count_(given.get<std::optional<std::int64_t>>("frames")) {
    if (indices_ && (count_ || indices_->empty()))
      refuse("give at least one of `indices`, or else `frames`");
  }

 private:
  FrameNumbers choose(const std::vector<double>& times, std::uint64_t /*word*/) const override {
    const std::int64_t total = std::ssize(times);
    if (indices_) {
      FrameNumbers frames = *indices_;
      for (std::int64_t& frame : frames) {
        if (frame < -total || frame >= total)
          throw OutOfRangeError(
              fmt::format("the video has {} frames, and so no frame {}", total, frame));
        if (frame < 0) frame += total;
      }
      return frames;
    }
    FrameNumbers frames(count_.value_or(total));
    if (std::ssize(frames) > total)
      throw InvalidArgumentError(
          fmt::format("the video has only {} frames, and not {}", total, frames.size()));
    const double step = static_cast<double>(total - 1) /
                        static_cast<double>(std::max<std::size_t>(frames.size() - 1, 1));
    for (std::size_t i = 0; i < frames.size(); ++i)
      frames[i] = std::llrint(static_cast<double>(i) * step);
    return frames;
  }

  std::optional<FrameNumbers> indices_;
  std::optional<std::int64_t> count_;
};

class RandomClip final : public VideoOp {
 public:
  explicit RandomClip(Parameters& given)
      : VideoOp(given),
        count_(given.get<std::int64_t>("frames")),
        stride_(given.get<std::int64_t>("stride")),
        rate_(given.get<std::optional<double>>("fps")),
        pads_(given.get<bool>("pad")) {}

 private:
  FrameNumbers choose(const std::vector<double>& times, std::uint64_t word) const override {
    const std::int64_t total = std::ssize(times);
    const std::int64_t steps = (count_ - 1) * stride_;
    // Some containers round their times to milliseconds.
    const std::int64_t starts =
        rate_ ? std::ranges::upper_bound(
                    times, times.back() + 1e-3 - static_cast<double>(steps) / *rate_) -
                    times.begin()
              : total - steps;
    if (starts <= 0 && !pads_) {
      throw InvalidArgumentError(
          fmt::format("the video is too short for the clip, with {} frames in {:.3f} s; pad=True "
                      "repeats its last frame",
                      total, times.back() - times[0]));
    }
    const auto first =
        static_cast<std::int64_t>(__uint128_t{word} * std::max<std::int64_t>(starts, 1) >> 64);
    FrameNumbers frames;
    for (std::int64_t step = 0; step <= steps; step += stride_) {
      frames.push_back(rate_ && step > 0
                           ? nearest_frame(times, times[first] + static_cast<double>(step) / *rate_)
                           : std::min(first + step, total - 1));
    }
    return frames;
  }

  // Of two that are about as near, the earlier.
  static std::int64_t nearest_frame(const std::vector<double>& times, double time) {
    const auto after = std::ranges::upper_bound(times, time);
    const bool is_later = after != times.end() && *after - time < time - after[-1] - 1e-6;
    return after - times.begin() - (is_later ? 0 : 1);
  }

  std::int64_t count_;
  std::int64_t stride_;
  std::optional<double> rate_;
  bool pads_;
};

Parameter frame_count(std::string name) {
  return integer(std::move(name)).at_least(1).at_most(max_video_frames);
}

const Registered decode_video =
    define_op<DecodeVideo>("DecodeVideo",
                           {list_of(integer("indices")).or_none(), frame_count("frames").or_none(),
                            keys(), flag("orient").by_default(true).keyword_only()},
                           R"doc(
Decodes a video to uint8 RGB of shape (frames, height, width, 3). It needs FFmpeg's libraries.

It gives the frames of `indices`, or `frames` of them evenly spaced from the first to the last, or
all. They are counted in the order of display. With `orient=False`, a phone's rotation is not applied.

>>> import av, io
>>> from einkorn import ops
>>> with av.open(file := io.BytesIO(), "w", "mp4") as video:
...     stream = video.add_stream("mpeg4", 25, width=32, height=16)
...     for frame in [*(av.VideoFrame(32, 16) for _ in range(9)), None]:
...         video.mux(stream.encode(frame))
>>> ops.DecodeVideo(frames=3).map(file.getvalue()).shape
(3, 16, 32, 3)
)doc");

const Registered random_clip =
    define_op<RandomClip>(
        "RandomClip",
        {frame_count("frames"), frame_count("stride").by_default(1),
         number("fps").at_least(1e-3).at_most(1e6).or_none(), keys(),
         flag("pad").by_default(false).keyword_only(), flag("orient").by_default(true)},
        R"doc(
Decodes `frames` frames, `stride` apart, from a random place of a video, as `DecodeVideo` does.

With `fps`, they are the nearest to times that are `stride / fps` seconds apart. A video that is too
short is an error, unless `pad` repeats its last frame.

>>> import av, io, numpy as np
>>> from einkorn import ops
>>> with av.open(file := io.BytesIO(), "w", "mp4") as video:
...     stream = video.add_stream("mpeg4", 25, width=32, height=16)
...     for frame in [*(av.VideoFrame(32, 16) for _ in range(9)), None]:
...         video.mux(stream.encode(frame))
>>> ops.RandomClip(4, stride=2).random_map(file.getvalue(), np.random.default_rng(0)).shape
(4, 16, 32, 3)
)doc")
        .random();

}  // namespace
}  // namespace einkorn::ops
