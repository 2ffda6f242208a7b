// Records that can be read by number. Many threads read one source at the same time.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "einkorn/base/element.h"
#include "einkorn/pipeline/core/needs.h"

namespace einkorn {

// One record of a run: the source sets `*value`, or else `*error`.
struct RecordRead {
  std::int64_t record;  // In [0, size()).
  Element* value;
  std::exception_ptr* error;
};

// Which records a source can stack into a batch by itself.
enum class Stacks : std::uint8_t { none, neighbours, any };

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

  // The same, for a source that is slow enough to look between records whether `abandoned`, which
  // may be null, has been set. It then throws.
  virtual void read_until(std::span<RecordRead> reads,
                          const std::atomic<bool>* /*abandoned*/) const {
    read(reads);
  }

  // For a source that stores columns: records of that kind as `batch` would stack them, if that is
  // quick and cannot fail. Otherwise nothing, and they are read one by one.
  virtual Stacks stacks() const { return Stacks::none; }
  virtual std::optional<Element> read_stacked(std::span<const std::int64_t> /*records*/) const {
    return std::nullopt;
  }

  // Where a record comes from, for messages: "record 8812 of train-00003.array_record".
  virtual std::string locate(std::int64_t record) const = 0;

  // A short, cheap digest of the contents, which stays the same if they are only moved. A saved
  // state is refused on data with another. Empty if it is not known.
  virtual std::string fingerprint() const { return {}; }

  // Whether a call is so dear, however few its records, that runs should be long even if slow.
  virtual bool wants_long_runs() const { return false; }
  // Whether its records come from a server, so that a failed read may succeed later.
  virtual bool is_remote() const { return needs() == Needs::blocking && wants_long_runs(); }
  // Called before an iterator reads the source in this process. The iterator keeps the result until
  // it has done reading.
  virtual std::shared_ptr<const void> enter() const { return nullptr; }
};
using SourcePtr = std::shared_ptr<const Source>;

}  // namespace einkorn
