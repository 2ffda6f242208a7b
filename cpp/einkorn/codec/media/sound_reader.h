// Decodes a sound file to floats from -1 to 1. A reader serves one file, on one thread. It never
// gives a damaged or cut file as a shorter sound.
#pragma once

#include <memory>

#include "einkorn/codec/media/containers.h"

namespace einkorn {

// Of all channels together, in a file or in a result.
inline constexpr std::int64_t max_sound_samples = std::int64_t{1} << 30;
inline constexpr int max_sample_rate = 768'000;
inline constexpr int max_sound_channels = 1024;

class SoundReader {
 public:
  SoundReader(const SoundReader&) = delete;
  SoundReader& operator=(const SoundReader&) = delete;
  virtual ~SoundReader();

  int rate() const { return rate_; }
  int channels() const { return channels_; }
  // The samples in each channel that the file claims to have, or 0.
  virtual std::int64_t claimed_length() const { return 0; }
  // The samples in each channel, if the file states them and any of them can be read exactly.
  virtual std::optional<std::int64_t> seekable_length() const { return std::nullopt; }
  virtual void seek(std::int64_t /*sample*/) {}

  // The next samples, with their channels interleaved, which last until the next call. It is empty
  // at the end. A reader that can seek gives at most `most` of each channel.
  virtual std::span<const float> read(std::int64_t most) = 0;

 protected:
  SoundReader() = default;
  // Throws if these are past their limits.
  void set_format(std::int64_t rate, std::int64_t channels);

 private:
  int rate_ = 0;
  int channels_ = 0;
};

// These read the header. `file` must outlive the reader.
std::unique_ptr<SoundReader> open_sound(MediaFile& file);
std::unique_ptr<SoundReader> open_with_sndfile(MediaFile& file, Container container);
std::unique_ptr<SoundReader> open_mp3(MediaFile& file);
// This is in a module (base/modules.h). The caller owns the result.
extern "C" SoundReader* einkorn_open_track(MediaFile& file, Container container);

}  // namespace einkorn
