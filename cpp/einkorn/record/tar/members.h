// The files in a tar archive, in order. Names may be ustar's, PAX's or GNU's. Errors give the
// cause, and not the archive.
#pragma once

#include <optional>
#include <string>

#include "einkorn/record/file_stream.h"
#include "einkorn/record/value_arena.h"

namespace einkorn::tar {

// For a member that is read, and for the header that holds a long name.
inline constexpr std::uint64_t max_member_bytes = std::uint64_t{4} << 30;
inline constexpr std::uint64_t max_header_bytes = 1 << 20;

// Whether these are the first bytes of an archive.
bool is_header(std::string_view start);

// An archive's bytes in order, for one thread.
class Input {
 public:
  // A part of one that is at hand, and begins at `offset`.
  Input(std::string_view bytes, std::uint64_t offset) : piece_(bytes), offset_(offset) {}
  // A file from `offset` on. If it is compressed, that counts the decompressed bytes.
  Input(std::shared_ptr<const PinnedFile> file, std::uint64_t offset);

  std::uint64_t offset() const { return offset_; }
  bool is_at_end() { return !fill(); }
  // These throw a CutFileError at the end. A view lasts until the next call.
  std::string_view view(std::size_t count);
  Buffer copy(std::uint64_t count, ValueArena& memory);
  void skip(std::uint64_t count);

 private:
  bool fill();
  std::string_view take_some(std::uint64_t most);

  std::shared_ptr<const PinnedFile> file_;
  StreamCodec codec_ = StreamCodec::none;
  std::uint64_t size_ = 0;  // As it is stored.
  std::optional<FileStream> stream_;
  std::string_view piece_;
  std::uint64_t offset_ = 0;
  Buffer joined_;
};

struct Member {
  std::string name;
  std::uint64_t begin = 0;  // Of the first of its headers.
  std::uint64_t size = 0;
  std::uint64_t end = 0;  // After its padding.
  bool is_link = false;   // A hard one: a file whose bytes are only those of an earlier member.
};

// Moves past `member`, which is at first a new one, to the bytes of the next regular file. False at
// the end of the archive, after which any others that were appended to it are read too.
bool next_member(Input& input, Member& member);

}  // namespace einkorn::tar
