// Reads the records of one ArrayRecord file by number, verifying every checksum on the way.
//
// The file is opened and its index loaded on first use. Any number of threads may read at once,
// also after a fork.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "einkorn/base/buffer.h"
#include "einkorn/base/error.h"
#include "einkorn/record/array_record/index.h"
#include "einkorn/record/pinned_file.h"
#include "einkorn/store/read_plan.h"

namespace einkorn {

class ArrayRecordReader {
 public:
  // Gets a call for each record asked for, with its position in the request. A later call for the
  // same position overrules it.
  class Receiver {
   public:
    virtual ~Receiver() = default;
    virtual void receive(std::size_t position, Buffer record) = 0;
    // It is called inside the `catch` of the error, which gives the cause and not the place.
    virtual void fail(std::size_t position, const Error& error) = 0;
  };

  explicit ArrayRecordReader(Location location);
  ArrayRecordReader(const ArrayRecordReader&) = delete;
  ArrayRecordReader& operator=(const ArrayRecordReader&) = delete;
  ~ArrayRecordReader();

  const PinnedFile& file() const { return file_; }
  const Location& location() const { return file_.location(); }

  // The number of records. Unless `keep_index` is set, the index is not kept for reading.
  std::int64_t count(bool keep_index = true) const;

  // `records` is in rising order, and may repeat.
  // `planned` is what plan() gave for them, or null.
  void read(std::span<const std::int64_t> records, Receiver& receiver,
            ObjectPtr planned = nullptr) const;

  // Starts to fetch records of a remote file. It waits only if the index is not loaded.
  ObjectPtr plan(std::span<const std::int64_t> records, ReadPlan& plan) const;
  bool has_index() const { return index_.load() != nullptr; }
  // Reads it anew, and does not keep it.
  ArrayRecordIndex load_index() const;

 private:
  const ArrayRecordIndex& index() const;

  PinnedFile file_;
  std::uint64_t cache_id_;
  // Set once, and owned.
  mutable std::atomic<const ArrayRecordIndex*> index_{nullptr};
};

}  // namespace einkorn
