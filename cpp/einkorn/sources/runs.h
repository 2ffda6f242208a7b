// What sources that are made of parts (files, row groups, chunks) do with a run of reads.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/core/item.h"
#include "einkorn/pipeline/core/source.h"

namespace einkorn {

// `starts` has each part's first record, and then the end. Empty parts are passed over.
inline std::size_t part_holding(const std::vector<std::int64_t>& starts, std::int64_t record) {
  return static_cast<std::size_t>(std::ranges::upper_bound(starts, record) - starts.begin() - 1);
}

struct PartReads {
  std::size_t part;
  std::span<RecordRead> reads;
};

// Sorts the reads, and cuts them where `part_of` a record changes.
template <typename PartOf>
std::vector<PartReads> group_by_part(std::span<RecordRead> reads, PartOf part_of) {
  if (!std::ranges::is_sorted(reads, {}, &RecordRead::record)) {
    std::ranges::sort(reads, {}, &RecordRead::record);
  }
  std::vector<PartReads> groups;
  while (!reads.empty()) {
    const std::size_t part = part_of(reads.front().record);
    const auto end = std::ranges::partition_point(
        reads, [&](const RecordRead& read) { return part_of(read.record) == part; });
    groups.push_back({part, {reads.begin(), end}});
    reads = {end, reads.end()};
  }
  return groups;
}

// Call it in `catch (...)`. Gives the reads the error, and an error of the library's also its
// place. An interrupt is thrown on.
inline void fail_reads(const Source& source, std::span<const RecordRead> reads) {
  const std::exception_ptr cause = capture_error();
  if (is_interrupt(cause)) std::rethrow_exception(cause);
  for (const RecordRead& read : reads) {
    *read.value = {};
    try {
      try {
        std::rethrow_exception(cause);
      } catch (const Error& error) {
        throw_error(error.kind(), source.name() + ": cannot read " + source.locate(read.record) +
                                      ": " + error.what());
      }
    } catch (...) {
      *read.error = capture_error();
    }
  }
}

}  // namespace einkorn
