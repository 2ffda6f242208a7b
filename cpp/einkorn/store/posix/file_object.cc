#include "einkorn/store/posix/file_object.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "einkorn/store/posix/file_calls.h"
#include "einkorn/store/posix/file_writer.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn {
namespace {

constexpr std::uint64_t most_hot_bytes = 16 << 20;

constexpr std::int64_t nanoseconds_a_second = 1'000'000'000;

std::int64_t modified_at(const struct stat& status) {
  return FileObject::Stamp::of(status).modified;
}

Generation generation_from(const struct stat& status) {
  const std::uint64_t parts[] = {static_cast<std::uint64_t>(status.st_dev), status.st_ino,
                                 static_cast<std::uint64_t>(modified_at(status))};
  return {reinterpret_cast<const char*>(parts), sizeof parts};
}

// An inode can be used again within one tick of the clock, which would repeat a generation.
void make_newer(const Descriptor& file, std::int64_t old_time, const std::string& path) {
  // The steps suit filesystems that keep coarser and coarser times.
  for (const std::int64_t step : {std::int64_t{1}, std::int64_t{1000}, nanoseconds_a_second}) {
    if (modified_at(file.status(path)) > old_time) return;
    if (file_calls().set_modified(file.number(), old_time + step) != 0) return;
  }
}

}  // namespace

FileObject::Stamp FileObject::Stamp::of(const struct stat& status) {
  const auto count = [](const timespec& time) {
    return time.tv_sec * nanoseconds_a_second + time.tv_nsec;
  };
#ifdef __APPLE__
  return {status.st_size, count(status.st_mtimespec), count(status.st_ctimespec)};
#else
  return {status.st_size, count(status.st_mtim), count(status.st_ctim)};
#endif
}

FileObject::FileObject(Descriptor file, std::string path)
    : file_(std::move(file)), path_(std::move(path)), status_(file_.status(path_)) {}

std::shared_ptr<FileObject> FileObject::open(const std::string& path, bool recheck) {
  Descriptor file = open_if_present(path, recheck);
  if (!file) return nullptr;
  auto object = std::make_shared<FileObject>(std::move(file), path);
  return S_ISREG(object->status_.st_mode) ? object : nullptr;
}

Generation FileObject::generation() const { return generation_from(status_); }
std::int64_t FileObject::modified() const { return modified_at(status_); }

Buffer FileObject::map() const {
  const std::size_t bytes = size();
  void* start = ::mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file_.number(), 0);
  if (start == MAP_FAILED) throw_file_error("map", path_);
  return {std::shared_ptr<void>(start, [bytes](void* at) { ::munmap(at, bytes); }), start, bytes};
}

std::size_t FileObject::read_some(std::uint64_t offset, std::span<std::uint8_t> out) const {
  return offset < size() ? read_file_range(file_, offset, out, path_) : 0;
}

Generation stage_file(const std::string& staged, std::span<const Buffer> parts,
                      const FileObject* old, bool durable, const std::string& key) {
  const Descriptor file(staged, O_WRONLY | O_CREAT | O_TRUNC);
  if (!file) throw_file_error("create", key);
  // What is being changed will likely be changed again, and is then best found in the page cache.
  const bool is_hot = old != nullptr && old->size() <= most_hot_bytes;
  write_whole_file(file, parts, key, durable && !is_hot);
  if (old != nullptr) make_newer(file, old->modified(), key);
  if (durable) file.sync(key);
  return generation_from(file.status(key));
}

std::size_t read_file_range(const Descriptor& file, std::uint64_t offset,
                            std::span<std::uint8_t> out, const std::string& path) {
  std::size_t done = 0;
  while (done < out.size()) {
    const ssize_t count = ::pread(file.number(), out.data() + done, out.size() - done,
                                  static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw_file_error("read", path);
    if (count > 0) done += static_cast<std::size_t>(count);
  }
  return done;
}

}  // namespace einkorn
