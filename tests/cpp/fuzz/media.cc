#include "einkorn/codec/bytes.h"
#include "einkorn/codec/media/sound_reader.h"
#include "einkorn/codec/media/video_reader.h"
#include "fuzz/targets.h"

namespace einkorn::fuzz {
namespace {

using namespace std::string_literals;

std::string riff_chunk(std::string name, const std::string& contents) {
  append_little(name, static_cast<std::uint32_t>(contents.size()));
  return name + contents;
}

std::string little_words(std::initializer_list<std::uint32_t> words) {
  std::string bytes;
  for (const std::uint32_t word : words) append_little(bytes, word);
  return bytes;
}

Seeds sound_seeds() {
  const std::string samples(40, 'a');
  const std::string silent_frame = "\xff\xfb\x10\xc4"s + std::string(100, '\0');
  return {riff_chunk("RIFF",
                     "WAVE" + riff_chunk("fmt ", little_words({0x10001, 8000, 16000, 0x100002})) +
                         riff_chunk("data", samples)),
          ".snd\0\0\0\x18\0\0\0\x28\0\0\0\3\0\0\x1f\x40\0\0\0\1"s + samples,
          "ID3\4\0\0\0\0\0\1\0"s + silent_frame + silent_frame + silent_frame};
}

void read_sound(std::string_view input) {
  MediaFile file(Buffer::copy_of(input));
  const auto reader = open_sound(file);
  if (const auto length = reader->seekable_length()) reader->seek(*length / 3);
  // More would only be slow.
  for (int piece = 0; piece < 100 && !reader->read(1000).empty(); ++piece) {
  }
}

// Two frames of 4 x 2 raw pixels.
Seeds video_seeds() {
  const std::string stream =
      riff_chunk("strh", "vidsI420" + little_words({0, 0, 0, 1, 25, 0, 2, 12, 0, 0, 0, 0})) +
      riff_chunk("strf",
                 little_words({40, 4, 2, 0xc0001}) + "I420" + little_words({12, 0, 0, 0, 0}));
  const std::string header =
      riff_chunk("avih", little_words({40000, 0, 0, 0, 2, 0, 1, 12, 4, 2, 0, 0, 0, 0})) +
      riff_chunk("LIST", "strl" + stream);
  const std::string frame = riff_chunk("00dc", std::string(12, 'a'));
  return {riff_chunk("RIFF", "AVI " + riff_chunk("LIST", "hdrl" + header) +
                                 riff_chunk("LIST", "movi" + frame + frame))};
}

void read_video(std::string_view input) {
  MediaFile file(Buffer::copy_of(input));
  const auto reader = open_video(file);
  reader->orientation();
  reader->choose({std::ssize(reader->times()) - 1, 0});
  reader->next();
  reader->next();
}

}  // namespace

Targets media_targets() {
  return {{"sound", {sound_seeds, read_sound}}, {"video", {video_seeds, read_video}}};
}

}  // namespace einkorn::fuzz
