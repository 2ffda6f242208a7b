#include "einkorn/sources/mapped_files.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <atomic>

#include "einkorn/sources/runs.h"
#include "einkorn/store/posix/file_object.h"

namespace einkorn {

struct MappedFiles::Watch {
  std::vector<std::pair<std::string, struct stat>> files;
  std::atomic<std::size_t> next{0};
};

MappedFiles::MappedFiles(const std::vector<std::string>& paths) {
  auto watch = std::make_shared<Watch>();
  for (const std::string& path : paths) {
    struct stat status{};
    if (::stat(path.c_str(), &status) == 0) watch->files.emplace_back(path, status);
  }
  if (!watch->files.empty()) watch_ = std::move(watch);
}

void MappedFiles::refuse_changes() const {
  if (!watch_) return;
  constexpr std::size_t most_at_once = 8;
  const std::size_t count = watch_->files.size();
  const std::size_t first = count > most_at_once ? watch_->next.fetch_add(most_at_once) : 0;
  for (std::size_t i = first; i < first + std::min(count, most_at_once); ++i) {
    const auto& [path, then] = watch_->files[i % count];
    struct stat now{};
    if (::stat(path.c_str(), &now) != 0 || now.st_dev != then.st_dev || now.st_ino != then.st_ino ||
        (now.st_size == then.st_size &&
         FileObject::Stamp::of(now).modified == FileObject::Stamp::of(then).modified)) {
      continue;
    }
    watch_->next = i;
    throw ConflictError(
        fmt::format("{} has been written over since it was mapped; make the source again", path));
  }
}

bool MappedFiles::check(const Source& source, std::span<const RecordRead> reads) const {
  try {
    refuse_changes();
    return true;
  } catch (const ConflictError&) {
    fail_reads(source, reads);
    return false;
  }
}

}  // namespace einkorn
