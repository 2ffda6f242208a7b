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
};

// The bytes of one extent, which fall short where the file ends.
struct ExtentBytes {
  // A part of them to be kept, which does not keep their neighbours.
  Buffer keep(std::size_t offset, std::size_t size) const {
    return own != nullptr ? own->slice(offset, size) : Buffer::copy_of(view.substr(offset, size));
  }

  std::string_view view;
  const Buffer* own;  // Null if they were read with others.
};

// The extents of one file should be together, and in order. `use` gets the number and the bytes of
// each. `fail` is called inside `catch (...)` for one that cannot be read or for which `use` has
// thrown, and after `use` if the file turns out to have changed.
void read_extents(std::span<const FileExtent> extents,
                  const std::function<void(std::size_t, const ExtentBytes&)>& use,
                  const std::function<void(std::size_t)>& fail);

using FileMaps = std::vector<std::unique_ptr<const GuardedMap>>;

// A map saves a system call for each extent. But where it has to read the disk, it reads far more
// than it was asked for. So all are null, unless the files are local and will stay in memory.
FileMaps map_if_small(std::span<const PinnedFile* const> files);

// Calls use(index, bytes) for extents of one file. If it then throws, those bytes were not the
// file's.
template <typename Use>
void read_mapped(const GuardedMap& map, std::span<const FileExtent> extents, Use use) {
  if (extents.empty()) return;
  const auto bytes_of = [all = map.bytes().view()](const FileExtent& extent) {
    return all.substr(std::min<std::uint64_t>(extent.offset, all.size()), extent.size);
  };
  for (std::size_t i = 0; i < extents.size(); ++i) {
    const std::string_view coming = bytes_of(extents[std::min(i + 2, extents.size() - 1)]);
    for (std::size_t at = 0; at < std::min<std::size_t>(coming.size(), 8192); at += 64)
      __builtin_prefetch(&coming[at]);
    use(i, bytes_of(extents[i]));
  }
  extents[0].file->check_unchanged(*extents[0].file->get());
  map.check();
}

}  // namespace einkorn
