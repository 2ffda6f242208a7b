#include "einkorn/sources/record_files.h"

#include <fmt/core.h>

#include "einkorn/store/network/secrets.h"
#include "einkorn/store/open/pattern.h"
#include "einkorn/store/open/spec.h"

namespace einkorn {

std::vector<Location> RecordFiles::locations() const {
  if (!range) return expand_pattern(path);
  if (range->begin < 0 || range->begin > range->end) {
    throw InvalidArgumentError(fmt::format("[{}:{}] is no range of records of {}", range->begin,
                                           range->end, network::conceal_path(path)));
  }
  return {resolve_url(path)};
}

void RecordFileSource::add_part(const FilePart& part, std::int64_t records) {
  if (records > infinite_size - size()) {
    throw LimitExceededError("the files have 2**63 records or more");
  }
  parts_.push_back(part);
  starts_.push_back(size() + records);
  is_remote_ |= part.file->is_remote();
}

std::string RecordFileSource::locate(std::int64_t record) const {
  const std::size_t part = part_of(record);
  return fmt::format("record {} of {}", number_in(part, record),
                     parts_[part].file->location().describe());
}

std::string RecordFileSource::fingerprint() const {
  std::vector<FilePart> sampled;
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    if (starts_[part + 1] > starts_[part]) sampled.push_back(parts_[part]);
  }
  return fingerprint_of_files(sampled);
}

}  // namespace einkorn
