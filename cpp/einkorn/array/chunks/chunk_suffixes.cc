#include "einkorn/array/chunks/chunk_suffixes.h"

#include <algorithm>
#include <numeric>

#include "einkorn/codec/codec.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn::arrays {
namespace {

// A scale may have millions of files.
constexpr std::size_t most_sampled_names = 256;

CodecPtr codec_of_suffix(Suffix suffix) {
  const std::string_view name = chunk_suffixes.at(suffix);
  if (name == ".gz") return make_gzip(-1);
  if (name == ".br") return make_brotli(5);
  if (name == ".zstd") return make_zstd();
  return name == ".xz" ? make_xz(3) : make_bzip2(9);
}

std::vector<std::string> some_names_in(const KvStore& folder) {
  if (!folder.store->is_local()) return folder.store->list(folder.path, Listing::shallow);
  std::vector<std::string> names;
  for (FolderEntry& entry : read_folder(folder.path, most_sampled_names)) {
    names.push_back(std::move(entry.path));
  }
  return names;
}

}  // namespace

Buffer unpack_chunk(const Buffer& stored, Suffix suffix, std::size_t limit) {
  return suffix == 0 ? stored : codec_of_suffix(suffix)->decode(stored.view(), limit);
}

NewValue pack_chunk(NewValue value, Suffix suffix) {
  if (value && suffix != 0) value->at(0) = codec_of_suffix(suffix)->encode(value->at(0).view());
  return value;
}

SuffixHabit::Order SuffixHabit::order(bool is_remote) const {
  Order order;
  std::iota(order.begin(), order.end(), 0);
  if (const Suffix last = last_; last != 0) std::swap(order[is_remote ? 0 : 1], order[last]);
  return order;
}

Suffix SuffixHabit::for_new_chunk(const KvStore& folder) {
  // A bucket's listing cannot be cut short, and cloud-volume adds no suffixes there.
  if (folder.store->is_remote()) return last_;
  if (const int known = listed_; known >= 0) return static_cast<Suffix>(known);
  std::array<int, chunk_suffixes.size()> counts{};
  for (const std::string& name : some_names_in(folder)) {
    const std::size_t end = name.find_first_not_of("0123456789_-", folder.path.size());
    const std::string_view ending = std::string_view(name).substr(std::min(end, name.size()));
    const auto* found = std::find(chunk_suffixes.begin(), chunk_suffixes.end(), ending);
    if (found != chunk_suffixes.end()) ++counts[found - chunk_suffixes.begin()];
  }
  const auto commonest = static_cast<Suffix>(std::ranges::max_element(counts) - counts.begin());
  if (counts[commonest] > 0) listed_ = commonest;
  return commonest;
}

}  // namespace einkorn::arrays
