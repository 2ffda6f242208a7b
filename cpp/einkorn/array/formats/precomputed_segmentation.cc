// Compressed segmentation: each small block has a table of its labels, and packed indices into it.
#include <algorithm>
#include <array>
#include <bit>

#include "einkorn/array/formats/precomputed_parts.h"
#include "einkorn/base/error.h"
#include "einkorn/codec/bytes.h"

namespace einkorn::arrays {
namespace {

constexpr Index max_segmentation_block = Index{1} << 24;

template <typename Label>
class CompressedSegmentation final : public ChunkCodec {
 public:
  CompressedSegmentation(BlockLayout layout, Indices block_shape)
      : layout_(std::move(layout)), block_(std::move(block_shape)) {}

  Buffer decode(const Buffer& stored, std::span<const Index> extent) const override {
    const std::uint64_t size = stored.size() / 4;
    const auto at = [&](std::uint64_t word, std::uint64_t count) {
      if (word + count > size) throw CorruptDataError("an offset in it points past its end");
      return stored.data() + 4 * word;
    };
    const auto word_at = [&](std::uint64_t word) {
      return load_little<std::uint32_t>(at(word, 1));
    };
    Buffer voxels = std::ranges::equal(extent, layout_.shape) ? Buffer::allocate(layout_.bytes)
                                                              : layout_.filled();
    for (Index channel = 0; channel < extent[3]; ++channel) {
      const std::uint64_t base = word_at(channel);
      std::uint8_t* out = voxels.data() + channel * layout_.strides[3];
      for_each_block(extent, [&](Index number, const Corner& corner) {
        const std::uint32_t header = word_at(base + 2 * number);
        const std::uint64_t table = base + (header & 0xffffff);
        const std::uint64_t width = header >> 24;
        if (width > 32 || (width & (width - 1)) != 0)
          throw CorruptDataError("a block in it has a bad width");
        const std::uint8_t* packed =
            width == 0 ? nullptr : at(base + word_at(base + 2 * number + 1), packed_words(width));
        for_each_voxel(corner, extent, [&](Index position, Index offset) {
          const std::uint64_t bit = position * width;
          const std::uint64_t word =
              width == 0 ? 0 : load_little<std::uint32_t>(packed + bit / 32 * 4);
          const std::uint64_t index = word >> (bit % 32) & ((std::uint64_t{1} << width) - 1);
          std::memcpy(out + offset, at(table + index * label_words, label_words), sizeof(Label));
        });
      });
    }
    return voxels;
  }

  Buffer encode(const Buffer& block, std::span<const Index> extent) const override {
    std::vector<std::uint32_t> words(extent[3]);
    for (Index channel = 0; channel < extent[3]; ++channel) {
      words[channel] = static_cast<std::uint32_t>(words.size());
      const std::vector<std::uint32_t> encoded =
          encode_channel(block.data() + channel * layout_.strides[3], extent);
      words.insert(words.end(), encoded.begin(), encoded.end());
    }
    if (words.size() > UINT32_MAX)
      throw LimitExceededError("it is too large for compressed segmentation");
    return Buffer::copy_of({reinterpret_cast<const char*>(words.data()), 4 * words.size()});
  }

 private:
  using Corner = std::array<Index, 3>;
  static constexpr std::size_t label_words = sizeof(Label) / 4;

  std::uint64_t packed_words(std::uint64_t width) const {
    return (width * block_[0] * block_[1] * block_[2] + 31) / 32;
  }

  template <typename Visit>
  void for_each_block(std::span<const Index> extent, Visit visit) const {
    Index number = 0;
    for (Index z = 0; z < extent[2]; z += block_[2]) {
      for (Index y = 0; y < extent[1]; y += block_[1]) {
        for (Index x = 0; x < extent[0]; x += block_[0]) visit(number++, Corner{x, y, z});
      }
    }
  }

  // Gives each voxel's position in the full block, and its offset in the chunk.
  template <typename Visit>
  void for_each_voxel(const Corner& corner, std::span<const Index> extent, Visit visit) const {
    const Index width = std::min(block_[0], extent[0] - corner[0]);
    for (Index z = 0; z < std::min(block_[2], extent[2] - corner[2]); ++z) {
      for (Index y = 0; y < std::min(block_[1], extent[1] - corner[1]); ++y) {
        const Index position = block_[0] * (y + block_[1] * z);
        const Index row =
            (corner[2] + z) * layout_.strides[2] + (corner[1] + y) * layout_.strides[1];
        for (Index x = 0; x < width; ++x)
          visit(position + x, row + (corner[0] + x) * Index{sizeof(Label)});
      }
    }
  }

  std::vector<std::uint32_t> encode_channel(const std::uint8_t* voxels,
                                            std::span<const Index> extent) const {
    std::vector<std::uint32_t> words;
    for_each_block(extent, [&](Index, const Corner&) { words.resize(words.size() + 2); });
    std::map<std::vector<Label>, std::size_t> tables;
    std::vector<Label> labels;
    for_each_block(extent, [&](Index number, const Corner& corner) {
      labels.clear();
      for_each_voxel(corner, extent, [&](Index, Index offset) {
        const auto label = load_little<Label>(voxels + offset);
        if (labels.empty() || labels.back() != label) labels.push_back(label);
      });
      std::sort(labels.begin(), labels.end());
      labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
      const std::size_t width =
          labels.size() == 1 ? 0 : std::bit_ceil<std::size_t>(std::bit_width(labels.size() - 1));
      const std::size_t packed = words.size();
      words.resize(packed + packed_words(width));
      for_each_voxel(corner, extent, [&](Index position, Index offset) {
        if (width == 0) return;
        const auto found =
            std::lower_bound(labels.begin(), labels.end(), load_little<Label>(voxels + offset));
        words[packed + position * width / 32] |= static_cast<std::uint32_t>(found - labels.begin())
                                                 << (position * width % 32);
      });
      const auto [table, is_new] = tables.try_emplace(labels, words.size());
      if (is_new) {
        words.resize(words.size() + labels.size() * label_words);
        std::memcpy(&words[table->second], labels.data(), labels.size() * sizeof(Label));
      }
      if (table->second >> 24 != 0)
        throw LimitExceededError("it has too many labels for compressed segmentation");
      words[2 * number] = static_cast<std::uint32_t>(table->second | width << 24);
      words[2 * number + 1] = static_cast<std::uint32_t>(packed);
    });
    return words;
  }

  BlockLayout layout_;
  Indices block_;
};

}  // namespace

ChunkCodecPtr make_compressed_segmentation(const BlockLayout& layout, Indices block_shape) {
  if (checked_product(block_shape) > max_segmentation_block) {
    throw LimitExceededError("a block of compressed segmentation cannot exceed 2**24 voxels");
  }
  if (layout.dtype.number == DType::uint32) {
    return std::make_shared<CompressedSegmentation<std::uint32_t>>(layout, std::move(block_shape));
  }
  if (layout.dtype.number != DType::uint64) {
    throw InvalidArgumentError("compressed segmentation needs uint32 or uint64");
  }
  return std::make_shared<CompressedSegmentation<std::uint64_t>>(layout, std::move(block_shape));
}

}  // namespace einkorn::arrays
