// What a media file's container says, as far as the libraries that decode it do not tell.
#pragma once

#include "einkorn/codec/media/media_file.h"

namespace einkorn {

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
