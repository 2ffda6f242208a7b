// Reads the byte ranges of a run of records, with few calls: neighbours are read together, and the
// requests for remote files are started ahead.
#pragma once

#include <functional>
#include <span>

#include "einkorn/record/pinned_file.h"
#include "einkorn/store/posix/guarded_map.h"

namespace einkorn {

struct FileExtent {
  const PinnedFile* file;
  std::uint64_t offset;
  std::uint64_t size;
  const GuardedMap* map = nullptr;  // The file's, if it is to be read from that.
};

// The bytes of one extent, which fall short where the file ends.
struct ExtentBytes {
  // A part of them to be kept, which does not keep their neighbours.
  Buffer keep(std::size_t offset, std::size_t size) const {
    return own != nullptr ? own->slice(offset, size) : Buffer::copy_of(view.substr(offset, size));
  }

  std::string_view view;
  const Buffer* own;  // Null if they were read with others, or lie in a map.
};

// The extents of one file should be together and, unless it is mapped, in order. `use` gets the
// number and the bytes of each. `fail` is called inside `catch (...)` for one that cannot be read
// or for which `use` has thrown, and after `use` if the file turns out to have changed.
void read_extents(std::span<const FileExtent> extents,
                  const std::function<void(std::size_t, const ExtentBytes&)>& use,
                  const std::function<void(std::size_t)>& fail);

using FileMaps = std::vector<std::unique_ptr<const GuardedMap>>;

// A map saves a system call for each extent. But where it has to read the disk, it reads far more
// than it was asked for. So all are null, unless the files are local and will stay in memory.
FileMaps map_if_small(std::span<const PinnedFile* const> files);

}  // namespace einkorn
