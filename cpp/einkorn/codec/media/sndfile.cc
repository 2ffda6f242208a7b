// WAV, FLAC, Ogg and a few older formats. libsndfile reads a damaged file short and says nothing,
// so its count of samples and each Ogg page are checked here.
#include <fmt/core.h>
#include <ogg/ogg.h>
#include <sndfile.h>

#include <algorithm>
#include <vector>

#include "einkorn/base/error.h"
#include "einkorn/codec/media/sound_reader.h"

namespace einkorn {
namespace {

// Each page must be there and pass its checksum, up to the one that ends the stream.
void check_ogg_pages(MediaFile& file) {
  ogg_sync_state state;
  ogg_sync_init(&state);
  const std::unique_ptr<ogg_sync_state, decltype(&ogg_sync_clear)> owner(&state, ogg_sync_clear);
  std::uint64_t fed = 0;
  long pages = 0;
  for (bool has_ended = false; true;) {
    ogg_page page;
    const long size = ogg_sync_pageseek(&state, &page);
    if (size == 0 && fed < file.size()) {
      const Buffer piece = file.range(fed, 1 << 16);
      char* room = ogg_sync_buffer(&state, std::ssize(piece.view()));
      if (room == nullptr) throw std::bad_alloc();
      ogg_sync_wrote(&state, static_cast<long>(piece.view().copy(room, piece.size())));
      fed += piece.size();
    } else if (size > 0 && (has_ended || (pages > 0 && ogg_page_bos(&page) != 0))) {
      throw UnsupportedError(
          "the Ogg file has several streams, and only one with a single sound is read");
    } else if (size > 0 && ogg_page_pageno(&page) == pages++) {
      has_ended = ogg_page_eos(&page) != 0;
    } else if (!has_ended) {
      throw CorruptDataError(size == 0
                                 ? "the Ogg file is cut short"
                                 : fmt::format("the Ogg file is damaged near page {}", pages));
    } else if (size == 0) {
      return;
    }
  }
}

class SndfileReader final : public SoundReader {
 public:
  SndfileReader(MediaFile& file, Container container) : file_(file) {
    if (container == Container::ogg) check_ogg_pages(file);
    if (container == Container::wave) {
      if (const WaveData data(file); !data.size) unstated_size_at_ = data.offset - 4;
    }
    open();
    set_format(info_.samplerate, info_.channels);
    // A FLAC that was written to a pipe states no length.
    if (info_.frames < SF_COUNT_MAX / max_sound_channels) length_ = info_.frames;
    const int coding = info_.format & SF_FORMAT_SUBMASK;
    seeks_exactly_ =
        coding <= SF_FORMAT_DOUBLE || coding == SF_FORMAT_ULAW || coding == SF_FORMAT_ALAW;
    samples_.resize(std::max(8192 / channels(), 1) * static_cast<std::size_t>(channels()));
  }

  std::int64_t claimed_length() const override { return length_.value_or(0); }

  std::optional<std::int64_t> seekable_length() const override {
    return seeks_exactly_ ? length_ : std::nullopt;
  }

  void seek(std::int64_t sample) override {
    if (sample != done_ && sf_seek(sound_.get(), sample, SEEK_SET) != sample)
      fail("it cannot be searched");
    done_ = sample;
  }

  std::span<const float> read(std::int64_t most) override {
    if (done_ == length_) return {};
    const std::int64_t wanted =
        std::min({most, std::ssize(samples_) / channels(), length_.value_or(SF_COUNT_MAX) - done_});
    const sf_count_t count = sf_readf_float(sound_.get(), samples_.data(), wanted);
    if (sf_error(sound_.get()) != SF_ERR_NO_ERROR) fail(sf_strerror(sound_.get()));
    done_ += count;
    if (count < wanted && length_)
      fail(fmt::format("it ends after {} of its {} samples", done_, *length_));
    file_.rethrow();
    return {samples_.data(), static_cast<std::size_t>(count * channels())};
  }

 private:
  static SndfileReader& of(void* self) { return *static_cast<SndfileReader*>(self); }

  [[noreturn]] void fail(const std::string& cause) const {
    file_.rethrow();
    throw CorruptDataError("the sound is damaged or cut: " + cause);
  }

  void open() {
    SF_VIRTUAL_IO calls{};
    calls.get_filelen = [](void* self) { return static_cast<sf_count_t>(of(self).file_.size()); };
    calls.tell = [](void* self) { return of(self).position_; };
    calls.seek = [](sf_count_t offset, int from, void* self) {
      const sf_count_t base = from == SEEK_END   ? static_cast<sf_count_t>(of(self).file_.size())
                              : from == SEEK_CUR ? of(self).position_
                                                 : 0;
      return of(self).position_ =
                 static_cast<sf_count_t>(static_cast<std::uint64_t>(base) + offset);
    };
    calls.read = [](void* out, sf_count_t count, void* self) {
      return of(self).supply({static_cast<std::uint8_t*>(out), static_cast<std::size_t>(count)});
    };
    sound_.reset(sf_open_virtual(&calls, SFM_READ, &info_, this));
    if (sound_) return;
    file_.rethrow();
    // Its error is a global variable, which other threads may write too.
    const int error = sf_error(nullptr);
    const std::string cause = fmt::format("the sound cannot be opened: {}", sf_error_number(error));
    if (cause.find("Too many channels") != cause.npos) {
      throw LimitExceededError(
          fmt::format("the sound claims more channels than the limit of {}", max_sound_channels));
    }
    const bool is_sound =
        cause.find("unimplemented") != cause.npos || cause.find("nsupported") != cause.npos;
    throw_error(is_sound ? ErrorKind::unsupported : ErrorKind::corrupt_data, cause);
  }

  // Where a size is not stated, libsndfile gets the largest, and then reads to the end of the file.
  sf_count_t supply(std::span<std::uint8_t> out) {
    const auto from = static_cast<std::uint64_t>(position_);
    const std::size_t count = file_.read(from, out);
    for (std::uint64_t at = unstated_size_at_; at != 0 && at < unstated_size_at_ + 4; ++at) {
      if (at >= from && at < from + count) out[at - from] = 0xff;
    }
    position_ += static_cast<sf_count_t>(count);
    return static_cast<sf_count_t>(count);
  }

  MediaFile& file_;
  sf_count_t position_ = 0;
  std::uint64_t unstated_size_at_ = 0;
  SF_INFO info_{};
  std::unique_ptr<SNDFILE, decltype(&sf_close)> sound_{nullptr, sf_close};
  std::optional<std::int64_t> length_;
  bool seeks_exactly_ = false;
  std::int64_t done_ = 0;
  std::vector<float> samples_;
};

}  // namespace

std::unique_ptr<SoundReader> open_with_sndfile(MediaFile& file, Container container) {
  return std::make_unique<SndfileReader>(file, container);
}

}  // namespace einkorn
