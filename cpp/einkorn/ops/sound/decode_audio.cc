#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "einkorn/base/interpreter.h"
#include "einkorn/codec/media/sound_reader.h"
#include "einkorn/ops/file_bytes.h"
#include "einkorn/ops/memory.h"
#include "einkorn/ops/sound/random_slice.h"
#include "einkorn/ops/sound/samples.h"

namespace einkorn::ops {
namespace {

// Writes the samples, or the mean of each one's channels.
void place_samples(std::span<const float> in, std::size_t channels, bool is_mono, float* out) {
  if (!is_mono || channels == 1) {
    std::copy_n(in.data(), in.size(), out);
  } else if (channels == 2) {
    for (std::size_t i = 0; i < in.size() / 2; ++i) out[i] = (in[2 * i] + in[2 * i + 1]) / 2;
  } else {
    for (std::size_t i = 0; i < in.size(); i += channels) {
      *out++ = std::accumulate(&in[i], &in[i] + channels, 0.0F) / static_cast<float>(channels);
    }
  }
}

// One file on its way to a result. A file that cannot be searched is decoded as it is opened.
class PendingSound {
 public:
  PendingSound(MediaFile file, std::optional<std::int64_t> rate, bool is_mono)
      : file_(std::move(file)),
        reader_((unlock_interpreter(), open_sound(file_))),
        change_(reader_->rate(), rate.value_or(reader_->rate())),
        is_mono_(is_mono),
        channels_(is_mono ? 1 : reader_->channels()),
        inputs_(reader_->seekable_length().value_or(0)) {
    if (!reader_->seekable_length()) check_samples(reader_->claimed_length());
    while (!reader_->seekable_length()) {
      const std::span<const float> piece = next_piece(max_sound_samples);
      if (piece.empty()) break;
      const std::int64_t count = std::ssize(piece) / reader_->channels();
      check_samples(inputs_ + count);
      whole_.resize((inputs_ + count) * channels_);
      place_samples(piece, reader_->channels(), is_mono_, &whole_[inputs_ * channels_]);
      inputs_ += count;
    }
  }

  std::int64_t length() const { return change_.length_for(inputs_); }

  // Zeros follow the window, up to `length`.
  Tensor render(SampleRange window, std::int64_t length, OpContext& context) {
    const SampleRange needed = change_.needed(window, inputs_);
    check_samples(std::max(length, needed.count));
    Tensor result =
        context.allocate(DType::float32, is_mono_ ? Shape{length} : Shape{length, channels_});
    auto* out = result.data<float>();
    std::fill(out + window.count * channels_, out + length * channels_, 0.0F);
    if (!reader_->seekable_length()) {
      change_.run(whole_, 0, channels_, window, out);
    } else if (!change_.changes()) {
      decode(needed, out);
    } else {
      const auto count = static_cast<std::size_t>(needed.count * channels_);
      const Buffer decoded = scratch(Scratch::decoded, count * sizeof(float));
      auto* samples = reinterpret_cast<float*>(decoded.data());
      decode(needed, samples);
      change_.run({samples, count}, needed.first, channels_, window, out);
    }
    return result;
  }

 private:
  void check_samples(std::int64_t count) const {
    if (count <= max_sound_samples / channels_) return;
    throw LimitExceededError(
        fmt::format("the sound has {} samples in each of {} channels, and the limit is {} in all",
                    count, channels_, max_sound_samples));
  }

  std::span<const float> next_piece(std::int64_t most) {
    check_interrupt();
    return reader_->read(most);
  }

  void decode(SampleRange range, float* out) {
    reader_->seek(range.first);
    while (range.count > 0) {
      const std::span<const float> piece = next_piece(range.count);
      const std::int64_t count = std::ssize(piece) / reader_->channels();
      place_samples(piece, reader_->channels(), is_mono_, out);
      out += count * channels_;
      range.count -= count;
    }
  }

  MediaFile file_;
  std::unique_ptr<SoundReader> reader_;
  RateChange change_;
  bool is_mono_;
  std::int64_t channels_;
  std::int64_t inputs_;
  std::vector<float> whole_;
};

class DecodeAudio final : public ValueOp {
 public:
  explicit DecodeAudio(Parameters& given)
      : ValueOp(given),
        rate_(given.get<std::optional<std::int64_t>>("sample_rate")),
        is_mono_(given.get<bool>("mono")) {}

  bool takes_lent_file() const override { return keys()[0].empty(); }
  Fusion fuse(std::span<const OpPtr> chain) const override;
  PendingSound open(Element& value) const { return {media_in(value), rate_, is_mono_}; }

 private:
  Tensor transform(Element& value, OpContext& context) const override {
    PendingSound sound = open(value);
    return sound.render({0, sound.length()}, sound.length(), context);
  }

  std::optional<std::int64_t> rate_;
  bool is_mono_;
};

// Both have one key, and the same.
class DecodeWindow final : public Op {
 public:
  DecodeWindow(std::shared_ptr<const DecodeAudio> decode, std::shared_ptr<const RandomSlice> slice)
      : decode_(std::move(decode)), slice_(std::move(slice)) {}

  std::string name() const override { return decode_->name() + " + " + slice_->name(); }
  bool is_random() const override { return true; }
  std::vector<std::string> replaced_keys() const override { return decode_->keys(); }

  void apply(Element& element, OpContext& context) const override {
    const std::string& key = decode_->keys()[0];
    const Op* at_fault = decode_.get();
    try {
      Element& value = value_at(element, key);
      PendingSound sound = decode_->open(value);
      at_fault = slice_.get();
      const SampleRange window = slice_->draw_window(sound.length(), context.random(1));
      at_fault = decode_.get();
      value = sound.render(window, slice_->length(), context);
    } catch (const Error& error) {
      rethrow_from(at_fault->name(), error, key);
    }
  }

 private:
  std::shared_ptr<const DecodeAudio> decode_;
  std::shared_ptr<const RandomSlice> slice_;
};

Fusion DecodeAudio::fuse(std::span<const OpPtr> chain) const {
  const auto slice = std::dynamic_pointer_cast<const RandomSlice>(chain[1]);
  if (!slice || !slice->is_along_first_axis() || keys().size() > 1 || slice->keys() != keys())
    return {};
  return {
      std::make_shared<DecodeWindow>(std::static_pointer_cast<const DecodeAudio>(chain[0]), slice),
      2};
}

const Registered decode_audio = define_op<DecodeAudio>(
    "DecodeAudio", {sample_rate("sample_rate").or_none(), flag("mono").by_default(true), keys()},
    R"doc(
Decodes a sound file to float32 from -1 to 1, of shape (samples,) or else (samples, channels).

It reads WAV, FLAC, MP3, Ogg Vorbis and Opus, AIFF, AU and SPHERE, and through FFmpeg M4A, AAC and the
sound of a video. Mono is the mean of the channels. With `sample_rate`, a file at another rate is
resampled as `Resample` does it.

>>> import io, soundfile
>>> from einkorn import ops
>>> soundfile.write(file := io.BytesIO(), [[0.5, 0]] * 8_000, 8_000, format="FLAC")
>>> ops.DecodeAudio(16_000).map(file.getvalue()).shape
(16000,)
)doc");

}  // namespace
}  // namespace einkorn::ops
