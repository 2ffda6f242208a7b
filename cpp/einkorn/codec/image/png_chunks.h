// The chunks of a PNG file that bear on its pixels.
//
// spng refuses a file for a flaw in any chunk, so it is given a tidy one that has only these.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "einkorn/base/buffer.h"
#include "einkorn/codec/image/reader.h"

namespace einkorn {

// `file` must outlive it.
class PngChunks {
 public:
  // Throws if one that the pixels depend on is cut, or has a wrong checksum.
  PngChunks(std::string_view file, Strictness strictness);

  // Whether they go on to the closing one. If not, only decoding shows whether the file is whole.
  bool is_closed() const { return is_closed_; }
  // Whether a palette has alpha, or one colour stands for none.
  bool has_transparency() const { return !transparency_.empty(); }
  ImageMetadata metadata() const;

  Buffer tidy_file() const;
  // The same with its scanlines uncompressed. Its checksums are not valid, and the stream's has
  // been checked. Nothing if that is wrong, or if the scanlines have another size.
  //
  // spng has zlib inflate a row at a time, which takes several times as long as this.
  std::optional<Buffer> inflated_file(std::size_t scanline_bytes) const;

  [[noreturn]] void refuse_as_cut() const;

 private:
  // A view of all of one: its length, its type, its data and its checksum.
  struct Chunk {
    std::string_view type() const { return bytes.substr(4, 4); }
    std::string_view data() const { return bytes.substr(8, bytes.size() - 12); }
    bool is_intact() const;
    void check() const;

    std::string_view bytes;
  };

  void add_pixels(const Chunk& chunk, Strictness strictness);
  void add_colours(const Chunk& chunk);
  void add_metadata(const Chunk& chunk);
  // All that comes before the first IDAT.
  std::string head() const;

  std::string_view file_;
  std::string_view palette_;
  std::string_view transparency_;
  std::vector<Chunk> pixels_;
  std::vector<Chunk> after_pixels_;
  std::optional<Chunk> exif_;
  std::optional<Chunk> exif_in_hexadecimal_;
  std::optional<Chunk> xmp_;
  bool is_closed_ = false;
};

}  // namespace einkorn
