// The base of the sources of which each record is a whole file.
#pragma once

#include "einkorn/pipeline/core/source.h"
#include "einkorn/store/store.h"

namespace einkorn {

class WholeFileSource : public Source {
 public:
  Needs needs() const final { return Needs::blocking; }
  bool wants_long_runs() const final { return size() > 0 && location_of(0).store->is_remote(); }
  std::string locate(std::int64_t record) const final { return location_of(record).describe(); }
  void read(std::span<RecordRead> reads) const final;

 protected:
  // Sets each value to make(record, its file).
  void for_each_file(std::span<RecordRead> reads, const ReadHint& hint,
                     const std::function<Element(std::int64_t, const ObjectPtr&)>& make) const;
  // Of a few of the files.
  std::string sample_contents() const;

 private:
  virtual Location location_of(std::int64_t record) const = 0;
  virtual Element make_record(std::int64_t record, Buffer contents) const = 0;
};

}  // namespace einkorn
