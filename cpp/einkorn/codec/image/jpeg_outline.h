// The markers of a JPEG file, apart from the compressed data between them.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "einkorn/codec/image/reader.h"

namespace einkorn {

// Follows the markers to the end of the image. libjpeg would find their faults only in the rows
// that it is asked for, and a file should not be good or bad according to the crop.
//
// `file` must outlive it.
class JpegOutline {
 public:
  // Throws for a kind of JPEG that libjpeg does not read, and for a marker that is out of place.
  JpegOutline(std::string_view file, Strictness strictness);

  // Whether the file has its end marker. If not, only decoding it shows whether it is whole.
  bool is_closed() const { return closed_copy_.empty(); }
  // What to decode: the file, with an end marker.
  std::string_view bytes() const { return is_closed() ? file_ : closed_copy_; }
  ImageMetadata metadata() const;

  // These ask about `count` bytes that the decoder passed over, up to the marker at `offset`. If
  // both say no, those are data, which damage before them has left over.
  bool lie_between_segments(std::size_t offset, std::size_t count) const;
  bool seem_to_be_padding(std::size_t offset, std::size_t count) const;
  // The file with no zeros before its end marker, if it has some.
  std::optional<std::string> without_padding() const;

  [[noreturn]] void refuse_as_cut() const;

 private:
  struct Gap {
    std::size_t begin;
    std::size_t end;
  };

  int byte(std::size_t at) const { return static_cast<std::uint8_t>(file_[at]); }
  // Returns whether it came to the end marker.
  bool follow_markers();
  void pass_restart(std::size_t at);
  bool has_data_after(std::size_t at) const;
  void read_segment(int marker, std::string_view data);
  void read_frame_header(int marker, std::string_view data);
  [[noreturn]] void refuse_marker(std::size_t at) const;
  // What comes before a marker and the fill bytes that may lead up to it.
  std::string_view before_marker(std::size_t offset) const;

  std::string_view file_;
  Strictness strictness_;
  std::string closed_copy_;
  std::vector<std::string_view> exif_parts_;
  std::string_view xmp_;
  std::vector<Gap> gaps_;  // Between the segments that follow the first scan.
  std::size_t end_marker_at_ = 0;
  int scans_ = 0;
  int restarts_ = 0;
  bool is_in_scan_ = false;
  bool has_restart_interval_ = false;
  bool lacks_height_ = false;
};

}  // namespace einkorn
