#include "einkorn/pipeline/map/block_shuffle.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "einkorn/base/error.h"
#include "einkorn/base/lru_cache.h"
#include "einkorn/pipeline/execution/transform_stage.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/map/reindex.h"
#include "einkorn/pipeline/order/permutation.h"
#include "einkorn/pipeline/order/seed_sequence.h"
#include "einkorn/pipeline/state/state.h"

namespace einkorn {
namespace {

constexpr std::int64_t most_shuffled_blocks = std::int64_t{1} << 26;

// One epoch's blocks in their order.
struct BlockOrder {
  std::vector<std::uint64_t> blocks;
  std::vector<std::int64_t> starts{0};  // In the shuffled epoch.
};

class BlockShuffle {
 public:
  BlockShuffle(std::vector<std::int64_t> starts, std::size_t window, std::uint32_t seed)
      : starts_(std::move(starts)),
        window_(window),
        seed_(seed),
        orders_(3 * (16 * starts_.size() + 512)) {}

  void to_parent(Run run, std::uint64_t salt) const {
    std::vector<std::uint64_t> places;
    for (; !run.empty(); run = run.subspan(places.size())) {
      const auto [epoch, offset] = split_epoch(run[0].index, starts_.back());
      const Index epoch_start = run[0].index - offset;
      const std::uint32_t round = salted(static_cast<std::uint32_t>(epoch), salt);
      const auto order = order_of(round);
      const auto block_at = [&](std::int64_t place) {
        return static_cast<std::size_t>(std::ranges::upper_bound(order->starts, place) -
                                        order->starts.begin() - 1);
      };
      const std::size_t window = block_at(offset) / window_;
      const std::int64_t begin = order->starts[window * window_];
      const std::int64_t end =
          order->starts[std::min((window + 1) * window_, order->blocks.size())];
      places.clear();
      for (const Item& item : run) {
        if (item.index < epoch_start + begin || item.index >= epoch_start + end) break;
        places.push_back(static_cast<std::uint64_t>(item.index - epoch_start - begin));
      }
      Permutation(static_cast<std::uint64_t>(end - begin - 1), seed_for(round, window + 1))
          .apply(places);
      for (std::size_t i = 0; i < places.size(); ++i) {
        const std::int64_t place = begin + static_cast<std::int64_t>(places[i]);
        const std::size_t block = block_at(place);
        run[i].index = epoch_start + starts_[order->blocks[block]] + place - order->starts[block];
      }
    }
  }

 private:
  std::uint32_t seed_for(std::uint32_t epoch, std::size_t use) const {
    const std::uint32_t entropy[] = {seed_, epoch, static_cast<std::uint32_t>(use)};
    return static_cast<std::uint32_t>(generate_state(entropy, 1)[0]);
  }

  std::shared_ptr<const BlockOrder> order_of(std::uint32_t epoch) const {
    if (auto known = orders_.find(epoch)) return known;
    const auto order = std::make_shared<BlockOrder>();
    order->blocks.resize(starts_.size() - 1);
    std::iota(order->blocks.begin(), order->blocks.end(), 0);
    Permutation(order->blocks.size() - 1, seed_for(epoch, 0)).apply(order->blocks);
    order->starts.reserve(starts_.size());
    for (const std::uint64_t block : order->blocks) {
      order->starts.push_back(order->starts.back() + (starts_[block + 1] - starts_[block]));
    }
    orders_.insert(epoch, order, 16 * starts_.size());
    return order;
  }

  std::vector<std::int64_t> starts_;
  std::size_t window_;
  std::uint32_t seed_;
  mutable LruCache<std::uint32_t, BlockOrder> orders_;
};

std::vector<std::int64_t> even_block_starts(std::int64_t size, std::int64_t block_size) {
  if (size / block_size > most_shuffled_blocks) {
    throw LimitExceededError(
        fmt::format("block_shuffle: {} elements in blocks of {} are more than {} blocks", size,
                    block_size, most_shuffled_blocks));
  }
  std::vector<std::int64_t> starts{0};
  while (starts.back() < size)
    starts.push_back(starts.back() + std::min(block_size, size - starts.back()));
  return starts;
}

}  // namespace

std::vector<std::int64_t> block_starts_of(const MapStagePtr& stage) {
  const MapStagePtr base = peel_steps(stage).base;
  const auto* blocks = dynamic_cast<const HasBlocks*>(base.get());
  return blocks != nullptr ? blocks->block_starts() : std::vector<std::int64_t>();
}

namespace {

// In each epoch, permutes the blocks, and then the elements of each `window` blocks in a row.
// Blocks are the parent's own, unless a size is given. With neither, it is a plain shuffle.
MapStagePtr build_block_shuffle(StageArguments& given) {
  const MapStagePtr& parent = given.map();
  const auto seed = given.get<std::uint32_t>("seed");
  const auto window = given.get<std::int64_t>("window");
  const auto block_size = given.get<std::optional<std::int64_t>>("block_size");
  if (parent->size() == infinite_size) {
    throw InvalidArgumentError("block_shuffle: shuffle a dataset before repeating it");
  }
  std::vector<std::int64_t> starts =
      block_size ? even_block_starts(parent->size(), *block_size) : block_starts_of(parent);
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
  if (starts.size() < 2) return shuffle_stage(parent, seed);
  Digest digest;
  for (const std::int64_t start : starts) digest.add(static_cast<std::uint64_t>(start));
  std::string order = fmt::format("block_shuffle(blocks={} {}, window={}, seed={})",
                                  starts.size() - 1, digest.text(), window, seed);
  const auto mixed = static_cast<std::size_t>(std::min(window, std::ssize(starts)));
  const auto shuffle = std::make_shared<BlockShuffle>(std::move(starts), mixed, seed);
  return reshuffle(parent, std::move(order),
                   [shuffle](Run run, std::uint64_t salt) { shuffle->to_parent(run, salt); });
}

const Registered map_block_shuffle =
    map_stage("block_shuffle",
              {seed().or_derived(), integer("window").at_least(1).by_default(8),
               integer("block_size").at_least(1).or_none()},
              build_block_shuffle)
        .with(StageDefinition::keeps_elements);

}  // namespace
}  // namespace einkorn
