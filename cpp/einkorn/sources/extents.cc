#include "einkorn/sources/extents.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "einkorn/base/threads.h"
#include "einkorn/store/read_plan.h"

namespace einkorn {
namespace {

// Bytes that are read at once, for the extents [first, last).
struct Stretch {
  std::size_t first;
  std::size_t last;
  std::uint64_t begin;
  std::uint64_t end;
};

struct FileStretches {
  const PinnedFile* file;
  std::vector<Stretch> stretches{};
  ObjectPtr planned = nullptr;
  std::exception_ptr error = nullptr;
};

std::vector<FileStretches> join_neighbours(std::span<const FileExtent> extents) {
  constexpr std::uint64_t widest_gap = 2 << 10;
  constexpr std::uint64_t longest = 256 << 10;
  std::vector<FileStretches> files;
  for (std::size_t i = 0; i < extents.size(); ++i) {
    const auto& [file, begin, size, map] = extents[i];
    if (files.empty() || files.back().file != file) files.push_back({file});
    std::vector<Stretch>& stretches = files.back().stretches;
    Stretch* last = stretches.empty() ? nullptr : &stretches.back();
    const std::uint64_t end = begin + size;
    const bool is_near =
        last != nullptr && begin >= last->begin &&
        (end <= last->end || (begin <= last->end + widest_gap && end - last->begin <= longest));
    if (is_near || (last != nullptr && map != nullptr)) {
      last->last = i + 1;
      last->end = std::max(last->end, end);
    } else {
      stretches.push_back({i, i + 1, begin, end});
    }
  }
  return files;
}

std::string_view mapped_bytes(const FileExtent& extent) {
  const std::string_view all = extent.map->bytes().view();
  return all.substr(std::min<std::uint64_t>(extent.offset, all.size()), extent.size);
}

void start_fetching(FileStretches& remote, ReadPlan& requests) {
  std::vector<Extent> wanted;
  for (const Stretch& stretch : remote.stretches)
    wanted.push_back({stretch.begin, stretch.end - stretch.begin});
  try {
    remote.planned = requests.add(remote.file->get(), std::move(wanted));
  } catch (const Error&) {
    remote.error = capture_error();
  }
}

}  // namespace

FileMaps map_if_small(std::span<const PinnedFile* const> files) {
  FileMaps maps(files.size());
  std::uint64_t bytes = 0;
  for (const PinnedFile* file : files) {
    if (file->is_remote()) return maps;
    bytes += file->get()->size();
    if (std::cmp_greater(bytes, physical_memory() / 8)) return maps;
  }
  for (std::size_t i = 0; i < files.size(); ++i) maps[i] = GuardedMap::of(*files[i]->get());
  return maps;
}

void read_extents(std::span<const FileExtent> extents,
                  const std::function<void(std::size_t, const ExtentBytes&)>& use,
                  const std::function<void(std::size_t)>& fail) {
  const auto failing = [&](std::size_t first, std::size_t last, const auto& work) {
    try {
      work();
    } catch (...) {
      for (std::size_t i = first; i < last; ++i) fail(i);
    }
  };
  const auto read_mapped = [&](const Stretch& stretch) {
    for (std::size_t i = stretch.first; i < stretch.last; ++i) {
      const std::string_view coming = mapped_bytes(extents[std::min(i + 2, stretch.last - 1)]);
      for (std::size_t at = 0; at < std::min<std::size_t>(coming.size(), 8192); at += 64)
        __builtin_prefetch(&coming[at]);
      failing(i, i + 1, [&] { use(i, {mapped_bytes(extents[i]), nullptr}); });
    }
    extents[stretch.first].map->check();
  };
  const auto read_stretch = [&](const Object& file, const Stretch& stretch) {
    if (extents[stretch.first].map != nullptr) return read_mapped(stretch);
    const Buffer room = Buffer::allocate(stretch.end - stretch.begin);
    const std::string_view found =
        room.view().substr(0, file.read_some(stretch.begin, {room.data(), room.size()}));
    for (std::size_t i = stretch.first; i < stretch.last; ++i) {
      const std::size_t at =
          std::min<std::uint64_t>(extents[i].offset - stretch.begin, found.size());
      failing(i, i + 1, [&] {
        use(i,
            {found.substr(at, extents[i].size), extents[i].size == room.size() ? &room : nullptr});
      });
    }
  };
  std::vector<FileStretches> files = join_neighbours(extents);
  std::optional<ReadPlan> requests;
  for (FileStretches& each : files) {
    if (each.file->is_remote()) start_fetching(each, requests ? *requests : requests.emplace());
  }
  for (const FileStretches& each : files) {
    failing(each.stretches.front().first, each.stretches.back().last, [&] {
      if (each.error) std::rethrow_exception(each.error);
      const ObjectPtr file = each.planned ? each.planned : each.file->get();
      for (const Stretch& stretch : each.stretches) {
        failing(stretch.first, stretch.last, [&] { read_stretch(*file, stretch); });
      }
      each.file->check_unchanged(*file);
    });
  }
}

}  // namespace einkorn
