// A file that is opened as it is needed, and must be the same each time. Any thread may use one,
// also after a fork. Messages give the cause, and not the file.
#pragma once

#include <atomic>
#include <cstdint>

#include "einkorn/store/reopenable.h"

namespace einkorn {

class PinnedFile {
 public:
  // Gives a few of a file's bytes, which tell it from other data.
  using Sampler = std::string (*)(const Store& store, const ObjectPtr& file);

  // Without a sampler, the sample is the file's size and its two ends. With one, a file that has
  // been replaced is still read if its sample is the same.
  explicit PinnedFile(Location location, Sampler sampler = nullptr);

  const Location& location() const { return location_; }
  // Whether a read costs a round trip, so that few large ones beat many small ones.
  bool is_remote() const { return location_.store->is_remote(); }

  // Throws a NotFoundError if there is no such file, and a ConflictError if it has been replaced.
  ObjectPtr get() const { return file_.get(); }
  // Makes the next get() open it again, if it is still of this generation.
  void forget(const Generation& generation) const { file_.forget(generation); }

  // Call this after reading from what get() gave, and before using the bytes or reporting damage.
  // It throws a ConflictError if the file has been written over where it lies, as `cp` does.
  void check_unchanged(const Object& file) const;

  // A digest of the sample, which is the same wherever the file is moved.
  std::uint64_t fingerprint() const;

 private:
  ObjectPtr open() const;
  std::uint64_t digest_sample(const ObjectPtr& file) const;

  Location location_;
  Sampler sampler_;
  Reopenable file_;
  // Each is 0 until it is known.
  mutable std::atomic<std::uint64_t> identity_{0};
  mutable std::atomic<std::uint64_t> fingerprint_{0};
  // The last FileObject::Stamp under which it was still the same.
  mutable std::atomic<std::int64_t> vouched_change_{0};
  mutable std::atomic<bool> is_overwritten_{false};
};

}  // namespace einkorn
