// The base of the sources whose records are those of some files, one file after another.
#pragma once

#include <optional>

#include "einkorn/sources/fingerprints.h"
#include "einkorn/sources/runs.h"

namespace einkorn {

struct RecordFiles {
  struct Range {
    std::int64_t begin;
    std::int64_t end;
  };

  // Just one if there is a range.
  std::vector<Location> locations() const;

  // A path, URL or pattern (store/open/pattern.h).
  std::string path;
  // Only these records of the one file at `path`, which is then first opened when it is read.
  std::optional<Range> range{};
};

class RecordFileSource : public Source {
 public:
  Needs needs() const override { return Needs::blocking; }
  std::int64_t size() const final { return starts_.back(); }
  bool wants_long_runs() const final { return is_remote_; }
  std::string locate(std::int64_t record) const override;
  // Of the files that have records.
  std::string fingerprint() const override;

 protected:
  // Parts are numbered in the order of these calls. The subclass keeps the file.
  void add_part(const FilePart& part, std::int64_t records);

  std::size_t part_of(std::int64_t record) const { return part_holding(starts_, record); }
  // The record's number in the file of its part.
  std::size_t number_in(std::size_t part, std::int64_t record) const {
    return static_cast<std::size_t>(record - starts_[part] + parts_[part].first_record);
  }
  std::vector<PartReads> group_by_file(std::span<RecordRead> reads) const {
    return group_by_part(reads, [this](std::int64_t record) { return part_of(record); });
  }

  std::vector<FilePart> parts_;
  std::vector<std::int64_t> starts_{0};  // Each part's first record, and then the end.
  bool is_remote_ = false;
};

}  // namespace einkorn
