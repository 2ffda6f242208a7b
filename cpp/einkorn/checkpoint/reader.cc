#include "einkorn/checkpoint/reader.h"

#include <fmt/core.h>

#include "einkorn/base/fork.h"
#include "einkorn/checkpoint/boxes.h"

namespace einkorn::checkpoint {
namespace {

using Formats = std::vector<std::pair<std::string, OpenReader>>;

Formats& registered_formats() {
  return made_once([] { return new Formats; });
}

arrays::NdArray allocate_region(const std::vector<ArrayLeaf>& leaves, const Region& region) {
  if (region.array >= leaves.size() || !lies_within(region.box, leaves[region.array].shape))
    throw OutOfRangeError("a region lies outside the checkpoint's arrays");
  const ArrayLeaf& leaf = leaves[region.array];
  try {
    return arrays::NdArray::allocate(leaf.dtype, box_shape(region.box));
  } catch (const Error& error) {
    throw_error(error.kind(), fmt::format("cannot restore {}: {}", leaf.name, error.what()));
  }
}

}  // namespace

std::vector<arrays::NdArray> Reader::read_regions(const std::vector<Region>& regions) const {
  std::vector<arrays::NdArray> results;
  results.reserve(regions.size());
  for (const Region& region : regions) results.push_back(allocate_region(leaves_.arrays, region));
  fill(regions, results);
  for (const arrays::NdArray& result : results) bytes_read_ += result.count() * result.dtype.size;
  return results;
}

std::vector<Json> Reader::read_states(const std::vector<int>& hosts) const {
  return std::vector<Json>(hosts.size(), Json::object());
}

ReaderPtr Reader::describing(const std::vector<std::size_t>& /*arrays*/) const {
  return shared_from_this();
}

ReaderPtr Reader::of_host(int /*host*/) const { return shared_from_this(); }

RegisteredFormat::RegisteredFormat(std::string name, OpenReader open) {
  Formats& formats = registered_formats();
  const auto position = name == default_format ? formats.begin() : formats.end();
  formats.emplace(position, std::move(name), open);
}

std::vector<std::string> format_names() {
  std::vector<std::string> names;
  for (const auto& [name, open] : registered_formats()) names.push_back(name);
  return names;
}

Found find_checkpoint(const KvStore& place) {
  std::exception_ptr refusal;
  for (const auto& [name, open] : registered_formats()) {
    try {
      if (ReaderPtr reader = open(place)) return {name, std::move(reader)};
    } catch (const PermissionDeniedError&) {
      // A bucket refuses a missing key to a reader who may not list it.
      if (!place.store->is_remote()) throw;
      if (!refusal) refusal = std::current_exception();
    }
  }
  if (refusal) std::rethrow_exception(refusal);
  return {};
}

bool holds_checkpoint(const KvStore& place) {
  try {
    return find_checkpoint(place).reader != nullptr;
  } catch (const CorruptDataError&) {
    return true;
  }
}

}  // namespace einkorn::checkpoint
