// On a disk, cloud-volume compresses a precomputed chunk whole, and says so at the end of its name.
#pragma once

#include <array>
#include <atomic>

#include "einkorn/kvstore/kvstore.h"

namespace einkorn::arrays {

// A position in this list. The first is that of a chunk that is stored as it is.
using Suffix = std::uint8_t;
inline constexpr std::array<const char*, 6> chunk_suffixes{"",      ".gz", ".br",
                                                           ".zstd", ".xz", ".bz2"};

Buffer unpack_chunk(const Buffer& stored, Suffix suffix, std::size_t limit);
NewValue pack_chunk(NewValue value, Suffix suffix);

// What has been seen of one scale's names. Any thread may use it.
class SuffixHabit {
 public:
  using Order = std::array<Suffix, chunk_suffixes.size()>;

  // The one that last worked comes first. Where looking costs little, the plain name is still
  // ahead of it, so that a chunk that has two names always reads the same.
  Order order(bool is_remote) const;
  void note_found(Suffix suffix) { last_ = suffix; }
  // That of the chunks in the folder. It blocks.
  Suffix for_new_chunk(const KvStore& folder);

 private:
  std::atomic<Suffix> last_{0};
  std::atomic<int> listed_{-1};
};

}  // namespace einkorn::arrays
