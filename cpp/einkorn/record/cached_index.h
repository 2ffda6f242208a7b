// Tables that take a pass over the data to make, such as where a file's records begin. They are
// kept in a cache folder, and large ones are mapped from there. Any thread may call these.
//
// The stored form is little-endian: "EKTFRIDX", the version (1) and the size of the identity in 4
// bytes each, the identity, the words in 8 bytes each, and the CRC-32C of all that.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "einkorn/codec/bytes.h"
#include "einkorn/record/pinned_file.h"

namespace einkorn {

// Words of 64 bits, which need not be aligned. Copies share them.
class IndexTable {
 public:
  IndexTable() = default;
  explicit IndexTable(Buffer words) : words_(std::move(words)) {}
  explicit IndexTable(std::vector<std::uint64_t> words);

  std::size_t size() const { return words_.size() / 8; }
  std::uint64_t operator[](std::size_t i) const {
    return load_little<std::uint64_t>(words_.data() + 8 * i);
  }
  std::uint64_t back() const { return (*this)[size() - 1]; }
  const Buffer& bytes() const { return words_; }
  IndexTable part(std::size_t first, std::size_t count) const {
    return IndexTable(words_.slice(8 * first, 8 * count));
  }
  // How many words are at most `value`, in a table that is sorted by the bits of `mask`.
  std::size_t count_up_to(std::uint64_t value, std::uint64_t mask = ~std::uint64_t{0}) const;

 private:
  Buffer words_;
};

struct IndexKey {
  // Empty stands for the subfolder `kind` of $EINKORN_CACHE_DIR, or of the user's cache folder.
  std::string folder;
  std::string kind;
  std::string name;      // A table replaces the one of the same name.
  std::string identity;  // A stored table is used only if this is the same.
};

using IndexCheck = std::function<bool(const IndexTable&)>;

// Takes the table from the cache, or else makes it and tries to store it there.
IndexTable cached_index(const IndexKey& key,
                        const std::function<std::vector<std::uint64_t>()>& make,
                        const IndexCheck& is_sound = nullptr);

// The same for the index of a file as it is now, which fills in the key's name and identity. What
// those hold already tells indices of one file apart. Errors give the cause, and not the file.
IndexTable index_of_file(const PinnedFile& file, IndexKey key,
                         const std::function<std::vector<std::uint64_t>(const Object&)>& scan,
                         const IndexCheck& is_sound = nullptr);

}  // namespace einkorn
