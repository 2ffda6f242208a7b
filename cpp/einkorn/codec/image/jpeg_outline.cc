#include "einkorn/codec/image/jpeg_outline.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

// Each scan of a progressive file is a pass over the whole image, and may take only a few bytes.
constexpr int max_jpeg_scans = 256;

namespace marker_of {
constexpr int first_frame = 0xc0;
constexpr int last_frame = 0xcf;
constexpr int huffman_tables = 0xc4;
constexpr int arithmetic_tables = 0xcc;
constexpr int first_restart = 0xd0;
constexpr int start_of_image = 0xd8;
constexpr int end_of_image = 0xd9;
constexpr int start_of_scan = 0xda;
constexpr int number_of_lines = 0xdc;
constexpr int restart_interval = 0xdd;
constexpr int metadata = 0xe1;
constexpr int jpeg_ls_frame = 0xf7;
}  // namespace marker_of

bool is_restart_marker(int marker) {
  return marker >= marker_of::first_restart && marker < marker_of::start_of_image;
}

// The one that must follow 0xff in a scan is not counted.
std::size_t zeros_at_end(std::string_view data) {
  const std::size_t last = data.find_last_not_of('\0');
  if (last == std::string_view::npos || last + 1 == data.size()) return 0;
  return data.size() - last - (data[last] == '\xff' ? 2 : 1);
}

std::string with_end_marker(std::string_view data) { return std::string(data) + "\xff\xd9"; }

[[noreturn]] void refuse_jpeg_kind(std::string_view kind) {
  throw UnsupportedError(fmt::format("the file is {}, which is not read", kind));
}

}  // namespace

JpegOutline::JpegOutline(std::string_view file, Strictness strictness)
    : file_(file), strictness_(strictness) {
  if (follow_markers()) return;
  if (scans_ == 0 || strictness == Strictness::whole_file) refuse_as_cut();
  // Zeros are valid codes, so those that fill up a cut file would pass for its lost pixels. One is
  // kept, since a scan may well end with one.
  closed_copy_ = with_end_marker(file.substr(0, file.size() - zeros_at_end(file) + 1));
}

bool JpegOutline::follow_markers() {
  std::size_t last_end = 2;
  for (std::size_t at = file_.find('\xff', 2); at < file_.size() - 1; at = file_.find('\xff', at)) {
    const int marker = byte(++at);
    if (marker <= 1 || marker == 0xff) continue;
    if (scans_ > 0 && !is_in_scan_ && at - 1 > last_end) gaps_.push_back({last_end, at - 1});
    if (marker == marker_of::end_of_image) {
      end_marker_at_ = at;
      return true;
    }
    if (is_restart_marker(marker)) {
      pass_restart(at++);
    } else if (marker < marker_of::first_frame || marker == marker_of::start_of_image) {
      // libjpeg gets past what is no marker by looking for the next restart.
      const bool recovers = is_in_scan_ && has_restart_interval_ && marker < marker_of::first_frame;
      if (strictness_ != Strictness::lenient || !recovers) refuse_marker(at);
    } else {
      if (at + 2 >= file_.size()) refuse_as_cut();
      const auto size = static_cast<std::size_t>(std::max(byte(at + 1) << 8 | byte(at + 2), 2));
      if (size > file_.size() - at - 1) refuse_as_cut();
      read_segment(marker, file_.substr(at + 3, size - 2));
      at += 1 + size;
    }
    last_end = at;
  }
  return false;
}

void JpegOutline::pass_restart(std::size_t at) {
  if (!is_in_scan_ || strictness_ == Strictness::lenient) return;
  if (has_restart_interval_ && byte(at) == marker_of::first_restart + restarts_++ % 8) return;
  if (has_data_after(at)) refuse_marker(at);
  is_in_scan_ = false;
}

bool JpegOutline::has_data_after(std::size_t at) const {
  while (++at < file_.size()) {
    if (byte(at) == 0 || byte(at) == 0xff) continue;
    if (byte(at - 1) != 0xff) return true;
    if (!is_restart_marker(byte(at))) break;
  }
  return false;
}

void JpegOutline::read_segment(int marker, std::string_view data) {
  constexpr std::string_view exif("Exif\0\0", 6);
  constexpr std::string_view xmp("http://ns.adobe.com/xap/1.0/\0", 29);
  is_in_scan_ = marker == marker_of::start_of_scan;
  if (is_in_scan_) {
    restarts_ = 0;
    if (++scans_ > max_jpeg_scans) {
      throw LimitExceededError(fmt::format("the JPEG has over {} scans", max_jpeg_scans));
    }
  } else if (marker == marker_of::restart_interval) {
    has_restart_interval_ = data.find_first_not_of('\0') != std::string_view::npos;
  } else if (marker == marker_of::number_of_lines && lacks_height_) {
    refuse_jpeg_kind("a JPEG that gives its height after its pixels");
  } else if (scans_ == 0 && marker == marker_of::metadata) {
    if (data.starts_with(exif)) exif_parts_.push_back(data.substr(exif.size()));
    if (data.starts_with(xmp)) xmp_ = data.substr(xmp.size());
  } else if (scans_ == 0) {
    read_frame_header(marker, data);
  }
}

void JpegOutline::read_frame_header(int marker, std::string_view data) {
  if (marker == marker_of::jpeg_ls_frame) refuse_jpeg_kind("a JPEG-LS");
  if (marker > marker_of::last_frame || marker == marker_of::huffman_tables ||
      marker == marker_of::arithmetic_tables || data.size() < 6) {
    return;
  }
  if ((marker & 4) != 0) refuse_jpeg_kind("a hierarchical JPEG");
  if ((marker & 3) == 3) refuse_jpeg_kind("a lossless JPEG");
  if (data[0] == 12) refuse_jpeg_kind("a 12-bit JPEG");
  if (data[5] == 2) refuse_jpeg_kind("a JPEG of two channels");
  lacks_height_ = data[1] == 0 && data[2] == 0;
}

ImageMetadata JpegOutline::metadata() const {
  ImageMetadata metadata{{}, std::string(xmp_)};
  for (const std::string_view part : exif_parts_) metadata.exif += part;
  return metadata;
}

std::string_view JpegOutline::before_marker(std::size_t offset) const {
  std::string_view before = bytes().substr(0, offset);
  while (before.ends_with('\xff')) before.remove_suffix(1);
  return before;
}

bool JpegOutline::lie_between_segments(std::size_t offset, std::size_t count) const {
  const std::size_t end = before_marker(offset).size();
  const auto gap = std::ranges::lower_bound(gaps_, end, {}, &Gap::end);
  return gap != gaps_.end() && gap->begin + count <= end;
}

bool JpegOutline::seem_to_be_padding(std::size_t offset, std::size_t count) const {
  // The decoder reads 8 bytes ahead, and a scan may end with a zero of its own. If it took more
  // zeros than that, they stand where data was.
  constexpr std::size_t most_taken = 9;
  const std::size_t zeros = zeros_at_end(before_marker(offset));
  return zeros >= count && zeros <= count + most_taken;
}

std::optional<std::string> JpegOutline::without_padding() const {
  const std::string_view data = before_marker(end_marker_at_);
  const std::size_t zeros = zeros_at_end(data);
  if (zeros == 0) return std::nullopt;
  return with_end_marker(data.substr(0, data.size() - zeros));
}

void JpegOutline::refuse_marker(std::size_t at) const {
  throw CorruptDataError(fmt::format(
      "the JPEG is damaged: the marker {:#04x} is out of place at byte {}", byte(at), at));
}

void JpegOutline::refuse_as_cut() const {
  throw CorruptDataError(fmt::format("the JPEG is cut short after {} bytes", file_.size()));
}

}  // namespace einkorn
