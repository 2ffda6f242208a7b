// Records that can be read by number. Many threads read one source at the same time.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string>

#include "einkorn/base/element.h"

namespace einkorn {

// One record of a run: the source sets `*value`, or else `*error`.
struct RecordRead {
  std::int64_t record;  // In [0, size()).
  Element* value;
  std::exception_ptr* error;
};

// What some work needs, which decides the threads that it runs on.
enum class Needs : std::uint8_t {
  compute,   // Only a core.
  blocking,  // It may wait for a disk or a network.
  host,      // It calls into Python, and may do anything.
};

class Source {
 public:
  virtual ~Source() = default;

  // As the user knows it: "ArrayRecordDataSource".
  virtual std::string name() const = 0;
  virtual Needs needs() const = 0;
  virtual std::int64_t size() const = 0;

  // Reads a run of records, which come in any order and may repeat. It may reorder `reads`. A
  // failure belongs to the records that it touches; the others are still read.
  virtual void read(std::span<RecordRead> reads) const = 0;

  // Where a record comes from, for messages: "record 8812 of train-00003.array_record".
  virtual std::string locate(std::int64_t record) const = 0;
};
using SourcePtr = std::shared_ptr<const Source>;

}  // namespace einkorn
