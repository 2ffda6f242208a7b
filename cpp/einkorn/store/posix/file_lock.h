// The lock on one file's name that TensorStore's writers take too: an open file description lock on
// "<path>.__lock", which is removed again before the lock is let go.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "einkorn/store/posix/descriptor.h"

namespace einkorn {

// Names that end in this are no keys, and listings hide them.
inline constexpr std::string_view lock_suffix = ".__lock";

enum class Locking : std::uint8_t {
  // The system's locks, which a killed writer lets go of.
  system,
  // A lock is a file that only one can create. A killed writer's must be removed by hand.
  lock_file,
  // Locks keep only this process's threads apart.
  none,
};

// Lock files that were let go but left in place, as a killed writer's are. Renaming one to the next
// key costs far less than removing it and creating another: ext4 without a journal even passes over
// each newly freed inode whenever it creates a file. Any thread may use it.
class SpareLocks {
 public:
  // Removes them, each under its lock.
  void remove_all();

 private:
  friend class FileLock;

  void add(std::string_view key) noexcept;
  std::optional<std::string> take();

  std::deque<std::string> keys_;
};

struct LockOptions {
  Locking locking = Locking::system;
  // Whether the folders that it makes are synced.
  bool durable = true;
  // Without it, the lock is not taken if its folder is absent.
  bool makes_folders = true;
  // With the system's locks: share it with others who ask so, which needs no right to write. It is
  // not taken if its file is absent. Set keeps_file too.
  bool shared = false;
  bool keeps_file = false;
  // Without it, the lock is not taken if someone else has it.
  bool waits = true;
  // With the system's locks: the file comes from there if it can, and goes there afterwards.
  SpareLocks* spares = nullptr;
};

class FileLock {
 public:
  // Lets Ctrl-C through.
  FileLock(const std::string& path, const LockOptions& options);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  // Whether it was taken.
  explicit operator bool() const { return held_; }
  // Whether someone has it exclusively. This needs no right to write.
  static bool is_held(const std::string& path, Locking locking);

 private:
  enum class Outcome : std::uint8_t { taken, busy, absent };

  bool take_spare();
  Outcome try_lock();
  bool open();
  void close();

  std::string path_;
  LockOptions options_;
  Descriptor file_;
  bool held_ = false;
};

}  // namespace einkorn
