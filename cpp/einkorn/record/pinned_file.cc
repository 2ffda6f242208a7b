#include "einkorn/record/pinned_file.h"

#include <functional>

#include "einkorn/store/waiting.h"

namespace einkorn {

PinnedFile::PinnedFile(Location location)
    : location_(std::move(location)), file_([this] { return open(); }, !is_remote()) {}

ObjectPtr PinnedFile::open() const {
  // A remote file keeps the bytes that it is opened with, and the first ones tell its format.
  ObjectPtr file = await(location_.store->start_open(location_.key, {.size = 128}));
  if (!file) throw NotFoundError("there is no such file");
  const std::uint64_t identity =
      std::hash<std::string>()(file->generation() + std::to_string(file->size())) | 1U;
  std::uint64_t known = 0;
  if (!identity_.compare_exchange_strong(known, identity) && known != identity) {
    throw ConflictError("it has been replaced since it was first opened; make the source again");
  }
  return file;
}

}  // namespace einkorn
