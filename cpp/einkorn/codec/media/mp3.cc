// MP3, by the library that libsndfile itself uses. That one stops at its estimate of a file's
// length, passes over damage, and prints to stderr.
#include <fmt/core.h>
#include <mpg123.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/codec/media/sound_reader.h"

namespace einkorn {
namespace {

class Mp3Reader final : public SoundReader {
 public:
  explicit Mp3Reader(MediaFile& file) : file_(file) {
    // Every x86 processor has this decoder. The one that it would choose gives other bits on each.
#ifdef __x86_64__
    mp3_.reset(mpg123_new("x86-64", nullptr));
#endif
    if (!mp3_) mp3_.reset(mpg123_new("generic", nullptr));
    if (!mp3_) throw std::bad_alloc();
    mpg123_param(mp3_.get(), MPG123_FLAGS,
                 MPG123_QUIET | MPG123_GAPLESS | MPG123_FORCE_FLOAT | MPG123_SKIP_ID3V2, 0);
    if (mpg123_open_feed(mp3_.get()) != MPG123_OK) throw std::bad_alloc();
    if (decode() != MPG123_NEW_FORMAT) fail("it has no frame");
    long rate = 0;
    int channels = 0;
    mpg123_getformat(mp3_.get(), &rate, &channels, nullptr);
    set_format(rate, channels);
    // It has not been told the file's size, so this is no estimate.
    stated_length_ = mpg123_length(mp3_.get());
  }

  std::int64_t claimed_length() const override { return std::max<std::int64_t>(stated_length_, 0); }

  std::span<const float> read(std::int64_t /*most*/) override {
    while (true) {
      const int status = decode();
      if (status == MPG123_NEW_FORMAT)
        throw UnsupportedError("the MP3 changes its sample rate or its channels");
      if (status != MPG123_OK) return check_end(status), std::span<const float>();
      check_frame();
      done_ += std::ssize(samples_) / channels();
      if (!samples_.empty()) return samples_;
    }
  }

 private:
  [[noreturn]] static void fail(const std::string& cause) {
    throw CorruptDataError("the MP3 is damaged or cut: " + cause);
  }

  int decode() {
    while (true) {
      unsigned char* bytes = nullptr;
      std::size_t size = 0;
      const int status = mpg123_decode_frame(mp3_.get(), nullptr, &bytes, &size);
      samples_ = {reinterpret_cast<const float*>(bytes), size / sizeof(float)};
      if (status != MPG123_NEED_MORE || fed_ == file_.size()) return status;
      const Buffer piece = file_.range(fed_, 1 << 15);
      if (mpg123_feed(mp3_.get(), piece.data(), piece.size()) != MPG123_OK) throw std::bad_alloc();
      fed_ += piece.size();
    }
  }

  bool is_tag_at(std::uint64_t offset) {
    const Buffer bytes = file_.range(offset, 8);
    const std::string_view start = bytes.view();
    return start.starts_with("TAG") || start.starts_with("ID3") || start == "APETAGEX" ||
           start == "LYRICSBE";
  }

  // It must begin where the one before it ended, unless a tag lies between them.
  void check_frame() {
    const auto begin = static_cast<std::uint64_t>(mpg123_framepos(mp3_.get()));
    if (frames_end_ != 0 && begin != frames_end_ && !is_tag_at(frames_end_)) {
      fail(fmt::format("it has no frame at offset {}", frames_end_));
    }
    mpg123_frameinfo frame{};
    mpg123_info(mp3_.get(), &frame);
    frames_end_ = begin + frame.framesize;
  }

  // After the last frame there may be tags or zeros.
  void check_end(int status) {
    if (done_ < stated_length_)
      fail(fmt::format("it ends after {} of its {} samples", done_, stated_length_));
    if ((stated_length_ > 0 && done_ == stated_length_) || is_tag_at(frames_end_)) return;
    const Buffer rest = file_.range(frames_end_, file_.size());
    if (rest.view().find_first_not_of('\0') == std::string_view::npos && rest.size() <= 4096)
      return;
    fail(status == MPG123_NEED_MORE ? fmt::format("it has no whole frame at offset {}", frames_end_)
                                    : mpg123_strerror(mp3_.get()));
  }

  MediaFile& file_;
  std::unique_ptr<mpg123_handle, decltype(&mpg123_delete)> mp3_{nullptr, mpg123_delete};
  std::uint64_t fed_ = 0;
  std::uint64_t frames_end_ = 0;
  std::int64_t stated_length_ = 0;
  std::int64_t done_ = 0;
  std::span<const float> samples_;
};

}  // namespace

std::unique_ptr<SoundReader> open_mp3(MediaFile& file) { return std::make_unique<Mp3Reader>(file); }

}  // namespace einkorn
