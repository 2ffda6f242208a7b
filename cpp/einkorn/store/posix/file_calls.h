// The system calls through which einkorn opens and changes files. They behave as POSIX's do, and
// set errno. Tests put their own in place, to model crashes, full disks and network filesystems.
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace einkorn {

enum class LockKind : std::uint8_t { none, shared, exclusive };

class FileCalls {
 public:
  virtual ~FileCalls() = default;

  virtual int open(const std::string& path, int flags);
  virtual ssize_t write(int file, std::string_view bytes);
  virtual ssize_t write_at(int file, std::string_view bytes, std::uint64_t offset);
  // Makes writes pass the page cache by, or use it again. They must then be aligned.
  virtual int set_direct(int file, bool is_direct);
  // Gives an empty file that size, and room on the disk.
  virtual int reserve(int file, std::uint64_t size);
  // Frees the file's clean pages.
  virtual int drop_cached(int file);
  virtual int sync(int file);
  virtual int set_modified(int file, std::int64_t nanoseconds);
  // Locks the whole file for this open description of it, without waiting.
  virtual int lock(int file, LockKind kind);

  virtual int rename(const std::string& from, const std::string& to);
  // Fails with EEXIST if `to` exists, and with EINVAL where that cannot be ensured.
  virtual int rename_to_new(const std::string& from, const std::string& to);
  virtual int unlink(const std::string& path);
  virtual int make_folder(const std::string& path);
  virtual int remove_folder(const std::string& path);

  // On a network filesystem the answer may be old.
  virtual int status(const std::string& path, struct stat& result, bool follow_links);
  // Whether other machines may change the folder, which exists, behind this one's caches.
  virtual bool is_on_network(const std::string& folder);
};

FileCalls& file_calls();
// Null puts the system's back. Call it only while no other thread is using files.
void replace_file_calls(FileCalls* calls);

}  // namespace einkorn
