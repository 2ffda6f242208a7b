// What a media file's container says, as far as the libraries that decode it do not tell.
#pragma once

#include <optional>

#include "einkorn/codec/media/media_file.h"

namespace einkorn {

enum class Container : std::uint8_t {
  unknown,
  wave,
  aiff,
  au,
  sphere,
  flac,
  ogg,
  mp3,
  adts,
  mp4,
  matroska,
  avi
};

// By its first bytes, after any ID3 tag.
Container find_container(MediaFile& file);
// Throws if the file's header states a greater size than it has, which no library here reports.
void check_stated_size(MediaFile& file, Container container);
// An UnsupportedError for a format that is known, and else a CorruptDataError. `wanted` is "a
// sound".
[[noreturn]] void refuse_media(MediaFile& file, std::string_view wanted);

// Where the samples of a WAV file begin and end. If its writer could not go back to state their
// size, they run to the end of the file.
struct WaveData {
  explicit WaveData(MediaFile& file);

  std::uint64_t offset = 0;
  std::optional<std::uint64_t> size;
};

// Whether these bytes, which may be only a file's first, are surely a sound or a video.
bool is_media(std::string_view start);

// Narrows the file to what its decoder reads: not an ID3 tag before it, or a WAV header around MP3.
// Throws if it is cut short.
Container unwrap_media(MediaFile& file);

// An MP4's first track of a kind. What the file does not state is 0.
struct Mp4Track {
  // `kind` is "soun" or "vide".
  Mp4Track(MediaFile& file, std::string_view kind);

  bool has_fragments = false;  // The members below leave those out.
  std::int64_t packets = 0;
  std::int64_t last_packet_ticks = 0;  // In the track's own time.
  std::int64_t edit_ticks_a_second = 0;
};

}  // namespace einkorn
