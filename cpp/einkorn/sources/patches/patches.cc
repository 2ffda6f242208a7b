// Random patches of aligned arrays, in an order that lets a small cache serve them. An element is a
// dict of the patches, and of their corner in the first array as "origin".
#include <numeric>

#include <fmt/core.h>

#include <set>

#include "einkorn/base/interpreter.h"
#include "einkorn/pipeline/core/batch_slots.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/sources/block_cache.h"
#include "einkorn/sources/chunked_array.h"
#include "einkorn/sources/fingerprints.h"
#include "einkorn/sources/patches/order.h"
#include "einkorn/sources/patches/pacer.h"
#include "einkorn/sources/patches/tiling.h"
#include "einkorn/store/waiting.h"

namespace einkorn {
namespace {

struct PatchesSpec {
  struct Input {
    ChunkedArray array;  // Its name is its key in an element.
    // Those that are sampled, one for each size in `shape`. Negative ones count from the end.
    std::vector<std::int64_t> axes;
  };

  std::vector<Input> inputs;
  std::vector<std::int64_t> shape;
  std::int64_t count = 0;  // In an epoch.
  std::uint32_t seed = 0;
  std::size_t cache_bytes = 0;
  std::optional<std::int64_t> sweeps;  // By default, one for every 16 patches a chunk.
};

using arrays::Indices;

constexpr int slow_tile_reads = 16;
constexpr int remote_tile_reads = 128;

Tiling make_tiling(const PatchesSpec::Input& input, const Indices& patch) {
  const ChunkedArray& array = input.array;
  const auto rank = std::ssize(array.shape());
  std::vector<std::size_t> axes;
  for (const std::int64_t axis : input.axes) {
    if (axis < -rank || axis >= rank) break;
    axes.push_back(static_cast<std::size_t>((axis + rank) % rank));
  }
  if (input.axes.size() != patch.size() ||
      std::set(axes.begin(), axes.end()).size() != patch.size()) {
    throw InvalidArgumentError(fmt::format(
        "patches: the shape {} needs as many distinct axes of {}, which has the shape {}, but they "
        "are {}",
        Shape(patch).text(), quote(array.name()), Shape(array.shape()).text(),
        arrays::list_text(input.axes)));
  }
  for (std::size_t i = 0; i < patch.size(); ++i) {
    if (patch[i] >= 1 && patch[i] <= array.shape()[axes[i]]) continue;
    throw InvalidArgumentError(
        fmt::format("patches: a size of {} does not fit axis {} of {}, which has the shape {}",
                    patch[i], axes[i], quote(array.name()), Shape(array.shape()).text()));
  }
  return {array, std::move(axes), patch};
}

// The future uses of tiles by some stretch of an epoch, as (key, index), sorted.
using TileUses = std::vector<std::pair<std::int64_t, std::int64_t>>;

class PatchSampler : public std::enable_shared_from_this<PatchSampler> {
 public:
  explicit PatchSampler(const PatchesSpec& spec)
      : tilings_(make_tilings(spec)),
        count_(spec.count),
        tiles_(spec.cache_bytes),
        order_(space(), spec.count, spec.seed, spec.cache_bytes, spec.sweeps) {
    std::vector<std::string> names;
    for (const Tiling& tiling : tilings_) names.push_back(tiling.array().name());
    is_remote_ =
        std::ranges::any_of(tilings_, [](const Tiling& it) { return it.array().is_remote(); });
    names.emplace_back("origin");
    keys_ = make_keys(std::move(names));
    // A stretch outlasts the cache's contents. Where patches are dense, a sample of it will do.
    const double filling = order_.patches_per_chunk() * order_.cached_chunks();
    const auto turns = static_cast<double>(std::max<std::int64_t>(order_.places(), 1));
    const double sampled = std::clamp(order_.patches_per_chunk() / 16, 1.0, 1e12);
    rounds_per_probe_ = static_cast<std::int64_t>(sampled);
    stretch_ =
        static_cast<std::int64_t>(std::clamp(2 * filling, 256 * turns, 16384 * turns * sampled));
    ahead_ = static_cast<std::int64_t>(
        std::clamp(filling / 16, 2.0, order_.places() > 0 ? 4096.0 : 32.0));
  }

  const PatchOrder& order() const { return order_; }
  bool is_remote() const { return is_remote_; }

  std::string fingerprint() const {
    std::vector<ChunkedArray> inputs;
    inputs.reserve(tilings_.size());
    for (const Tiling& tiling : tilings_) inputs.push_back(tiling.array());
    return fingerprint_of_arrays(inputs);
  }

  // Returns how many failed.
  std::int64_t read_run(Run run, const RunContext& context) const {
    const std::int64_t step = steady_step(run);
    Pacer::Place place(pacer_, time_of(run[0].index));
    std::int64_t errors = 0;
    for (Item& item : run) {
      context.check_wanted();
      const std::int64_t own = time_of(item.index);
      std::int64_t now = place.move_to(own);
      // A thread that is too far ahead decodes for those behind it.
      while (step > 0 && order_.places() > 0 && own - now > std::max(ahead_, 2 * step)) {
        if (!fetch_next(now, step, false)) now = place.wait(now);
        context.check_wanted();
        check_interrupt();
      }
      if (step == 0 || order_.places() == 0) now = own;
      while (step > 0 && fetch_next(now, step, true)) {
      }
      try {
        item.value = read(item, now);
      } catch (...) {
        context.fail(item, "patches");
        ++errors;
      }
    }
    return errors;
  }

 private:
  // Times go on rising from one epoch to the next. They only steer the cache.
  std::int64_t time_of(Index index) const {
    return split_epoch(index, std::max<std::int64_t>(infinite_size / 2 / count_, 1) * count_)
        .offset;
  }

  // How far apart the indices that are being read are, or 0 if they seem to come in no order.
  std::int64_t steady_step(Run run) const {
    const std::int64_t first = time_of(run.front().index);
    const std::int64_t last = time_of(run.back().index);
    const std::int64_t since = first - last_time_.exchange(last);
    const std::int64_t step = run.size() > 1 ? time_of(run[1].index) - first : since;
    if (step > 0 && step <= 1024 && run.size() > 2 &&
        last - first == step * (std::ssize(run) - 1)) {
      return last_step_ = step;
    }
    return std::abs(since) <= 64 * last_step_ ? last_step_.load() : 0;
  }

  // Loads the tiles of one more patch soon after `now`, here or in the background. A failure is
  // left for that patch to meet again. Returns false if there is no more to do for now.
  bool fetch_next(std::int64_t now, std::int64_t step, bool in_background) const {
    const std::int64_t reach = std::max(ahead_, 2 * step);
    std::int64_t fetched = fetched_until_;
    const bool is_near = fetched >= now && fetched - now <= reach + 64 * step;
    const std::int64_t gap = (is_near ? fetched - now : 0) + step;
    if (gap > reach || gap >= count_ - now % count_) return false;
    const auto future = forecast(now);
    const std::vector<std::int64_t> keys = keys_of(now / count_, now % count_ + gap);
    for (const std::int64_t key :
         in_background ? std::span(keys) : std::span<const std::int64_t>()) {
      const auto load = [self = shared_from_this(), key] { return self->load(key); };
      if (!tiles_.fetch_ahead(key, load, concurrent_reads(), future)) return false;
    }
    if (!fetched_until_.compare_exchange_strong(fetched, now + gap) || in_background) return true;
    try {
      for (const std::int64_t key : keys)
        tiles_.get(key, [&] { return load(key); }, &future, false);
    } catch (...) {
      if (is_interrupt(capture_error())) throw;
    }
    return true;
  }

  Element read(const Item& item, std::int64_t now) const {
    const auto [epoch, offset] = split_epoch(item.index, count_);
    const BlockCache::Forecast future = forecast(now);
    const Indices origin = order_.origin(static_cast<std::uint64_t>(epoch), offset);
    Dict patches{keys_, {}};
    for (std::size_t number = 0; number < tilings_.size(); ++number) {
      const Tiling& tiling = tilings_[number];
      const Tensor patch =
          item.slot.batch == nullptr
              ? Tensor::allocate(tiling.array().dtype(), tiling.patch_shape())
              // The results of ops are numbered from 0 up.
              : item.slot.batch->take(-1 - static_cast<int>(number), item.slot.position,
                                      tiling.array().dtype(), tiling.patch_shape());
      try {
        is_cached(tiling) ? assemble(number, origin, patch, future)
                          : tiling.read_patch(origin, patch);
      } catch (const Error& error) {
        throw_error(error.kind(),
                    fmt::format("patches: cannot read {} at {}: {}", quote(tiling.array().name()),
                                Shape(origin).text(), error.what()));
      }
      patches.values.emplace_back(patch);
    }
    const Tensor corner = Tensor::allocate(DType::int64, {std::ssize(origin)});
    for (std::size_t i = 0; i < origin.size(); ++i) {
      corner.data<std::int64_t>()[i] =
          origin[i] + tilings_[0].array().origin()[tilings_[0].axes()[i]];
    }
    patches.values.emplace_back(corner);
    return patches;
  }

  static std::vector<Tiling> make_tilings(const PatchesSpec& spec) {
    std::vector<Tiling> tilings;
    for (const PatchesSpec::Input& input : spec.inputs) {
      const Tiling& added = tilings.emplace_back(make_tiling(input, spec.shape));
      const Tiling& first = tilings[0];
      for (std::size_t i = 0; i < spec.shape.size(); ++i) {
        if (added.array().shape()[added.axes()[i]] == first.array().shape()[first.axes()[i]])
          continue;
        throw InvalidArgumentError(fmt::format(
            "patches: the sampled axes must be equally long, but {} has the shape {} and {} has {}",
            quote(first.array().name()), Shape(first.array().shape()).text(),
            quote(added.array().name()), Shape(added.array().shape()).text()));
      }
    }
    return tilings;
  }

  bool is_cached(const Tiling& tiling) const {
    return tiling.array().has_chunks() && tiling.tile_bytes() > 0 &&
           tiling.tile_bytes() <= static_cast<double>(tiles_.limit()) / 2 &&
           tiling.tile_count() * static_cast<double>(tilings_.size()) < 0x1p62;
  }

  // The order follows the chunks of the array that has the largest tiles.
  PatchSpace space() const {
    PatchSpace space;
    const Tiling* model = nullptr;
    for (const Tiling& tiling : tilings_) {
      if (!is_cached(tiling)) continue;
      space.point_bytes += tiling.point_bytes();
      if (model == nullptr || tiling.tile_bytes() > model->tile_bytes()) model = &tiling;
    }
    const Tiling& chosen = model != nullptr ? *model : tilings_[0];
    for (const std::size_t axis : chosen.axes()) {
      const std::int64_t size = chosen.array().shape()[axis];
      space.axes.push_back({size, chosen.patch_shape()[axis],
                            model != nullptr ? model->array().chunk_size(axis) : size,
                            model != nullptr ? model->array().chunk_lead(axis) : 0});
    }
    return space;
  }

  std::int64_t key_of(std::size_t number, std::int64_t tile) const {
    return tile * std::ssize(tilings_) + static_cast<std::int64_t>(number);
  }

  std::vector<std::int64_t> keys_of(std::uint64_t epoch, std::int64_t offset) const {
    const Indices origin = order_.origin(epoch, offset);
    std::vector<std::int64_t> keys;
    for (std::size_t number = 0; number < tilings_.size(); ++number) {
      if (!is_cached(tilings_[number])) continue;
      for (const std::int64_t tile : tilings_[number].tiles_of(origin))
        keys.push_back(key_of(number, tile));
    }
    return keys;
  }

  BlockCache::Block load(std::int64_t key) const {
    const double start = now_in_seconds();
    const auto tile = std::make_shared<Tensor>(
        tilings_[static_cast<std::size_t>(key) % tilings_.size()].read_tile(key /
                                                                            std::ssize(tilings_)));
    // No codec is this slow, so the time went on waiting for a disk or a network.
    const bool waited =
        now_in_seconds() - start > 2e-3 + 2e-8 * static_cast<double>(tile->buffer.size());
    slowness_ = std::clamp(slowness_ + (waited ? 1 : -1), 0, 8);
    return {tile, tile->buffer.size()};
  }

  // Whether many tiles should be read at once. Else the pipeline's own threads fill the cores.
  bool is_slow() const { return is_remote_ || slowness_ >= 2; }
  int concurrent_reads() const {
    if (is_remote_) return remote_tile_reads;
    return is_slow() ? slow_tile_reads : 1;
  }

  std::shared_ptr<const TileUses> uses_from(std::uint64_t epoch, std::int64_t stretch) const {
    const auto key = static_cast<std::int64_t>(epoch << 40) + stretch;
    return std::static_pointer_cast<const TileUses>(futures_.get(key, [&] {
      constexpr std::size_t most_uses = 1 << 19;
      const auto uses = std::make_shared<TileUses>();
      const std::int64_t begin = stretch * stretch_;
      const std::int64_t end = capped_size(std::min<Index>(Index{begin} + 2 * stretch_, count_));
      const std::int64_t turns = order_.places();
      for (std::int64_t offset = begin; offset < end && uses->size() < most_uses;) {
        for (const std::int64_t tile : keys_of(epoch, offset)) uses->emplace_back(tile, offset);
        if (++offset % turns == 0)
          offset = capped_size(Index{offset} + (rounds_per_probe_ - 1) * turns);
      }
      std::ranges::sort(*uses);
      return BlockCache::Block{uses, 0};
    }));
  }

  // Scattered patches have no future worth knowing.
  BlockCache::Forecast forecast(std::int64_t now) const {
    if (order_.places() == 0) return {0, [](std::int64_t) { return BlockCache::never; }};
    const std::int64_t offset = now % count_;
    return {now,
            [uses = uses_from(now / count_, offset / stretch_), now, offset](std::int64_t key) {
              const auto next = std::ranges::lower_bound(*uses, std::pair(key, offset));
              return next != uses->end() && next->first == key ? now + (next->second - offset)
                                                               : BlockCache::never;
            }};
  }

  void assemble(std::size_t number, const Indices& origin, const Tensor& patch,
                const BlockCache::Forecast& future) const {
    const Tiling& tiling = tilings_[number];
    const auto copy = [&](std::int64_t tile, const BlockCache::Value& values) {
      if (values) tiling.copy(tile, *static_cast<const Tensor*>(values.get()), origin, patch);
      return values != nullptr;
    };
    const auto get = [&](std::int64_t tile, bool waits) {
      const std::int64_t key = key_of(number, tile);
      return copy(tile, tiles_.get(key, [&] { return load(key); }, &future, waits));
    };
    // First what is there, which a load might drop; last what another thread is loading.
    std::vector<std::int64_t> tiles = tiling.tiles_of(origin);
    std::erase_if(
        tiles, [&](auto tile) { return copy(tile, tiles_.find(key_of(number, tile), &future)); });
    if (!is_slow()) std::erase_if(tiles, [&](auto tile) { return get(tile, false); });
    const auto for_each = is_remote_ ? awaiting_for : blocking_for;
    for_each(tiles.size(), concurrent_reads(), [&](std::size_t i) { get(tiles[i], true); });
  }

  std::vector<Tiling> tilings_;
  std::int64_t count_;
  BlockCache tiles_;
  PatchOrder order_;
  Keys keys_;
  bool is_remote_;
  std::int64_t stretch_;
  std::int64_t rounds_per_probe_;
  std::int64_t ahead_;
  BlockCache futures_{1024};
  Pacer pacer_;
  mutable std::atomic<std::int64_t> fetched_until_{-1};
  mutable std::atomic<std::int64_t> last_time_{-1};
  mutable std::atomic<std::int64_t> last_step_{1};
  mutable std::atomic<int> slowness_{0};
};

class PatchesStage final : public MapStage {
 public:
  PatchesStage(std::shared_ptr<const PatchSampler> sampler, std::int64_t count)
      : MapStage({}, count, sampler->order().text()), sampler_(std::move(sampler)) {
    traits_.needs = Needs::blocking;
    traits_.same_each_epoch = false;
    traits_.seeds.has_seeds = true;
    traits_.is_remote = sampler_->is_remote();
    // The pacer cannot see the pieces of a run that wait for a thread.
    traits_.wants_long_runs = sampler_->order().places() > 0;
  }

  void list_fingerprints(OrderLines& fingerprints) const override {
    fingerprints.push_back(sampler_->fingerprint());
  }

 private:
  void read_run(Run run, RunContext& context) const override {
    unlock_interpreter();
    // A salt picks the epoch to count from.
    const auto epochs =
        static_cast<std::uint64_t>(std::max<std::int64_t>(infinite_size / 4 / size(), 1));
    for (Item& item : run) item.index += Index{context.reseeding.order % epochs} * size();
    const double start = context.start_timing();
    const CancellationScope stop(
        [&] { return context.abandoned != nullptr && *context.abandoned; });
    const std::int64_t errors = sampler_->read_run(run, context);
    context.record("patches", Needs::blocking, start, run, errors);
  }

  std::shared_ptr<const PatchSampler> sampler_;
};

MapStagePtr patches_stage(const PatchesSpec& spec) {
  if (spec.inputs.empty() || spec.shape.empty() || spec.shape.size() > Shape::max_rank) {
    throw InvalidArgumentError("patches: it needs an array, and a shape of 1 to 8 sizes");
  }
  if (spec.count < 0) {
    throw InvalidArgumentError(
        fmt::format("patches: count must not be negative, but is {}", spec.count));
  }
  if (spec.sweeps) require_positive(*spec.sweeps, "patches: sweeps");
  for (const PatchesSpec::Input& input : spec.inputs) {
    if (input.array.name() != "origin") continue;
    throw InvalidArgumentError(
        "patches: \"origin\" is the key of the corner, so no array can have it");
  }
  return std::make_shared<PatchesStage>(std::make_shared<PatchSampler>(spec), spec.count);
}

MapStagePtr build_patches(StageArguments& given) {
  using Integers = std::vector<std::int64_t>;
  PatchesSpec spec{{},
                   given.get<Integers>("shape"),
                   given.get<std::int64_t>("count"),
                   given.get<std::uint32_t>("seed"),
                   given.get<std::size_t>("cache_bytes"),
                   given.get<std::optional<std::int64_t>>("sweeps")};
  const Element& arrays = given.values().at("arrays");
  const auto* named = arrays.get<Dict>();
  if (named == nullptr || !std::ranges::all_of(named->values, ObjectArgument::in)) {
    given.refuse("arrays", "an object of arrays by name", arrays);
  }
  Integers leading(spec.shape.size());
  std::iota(leading.begin(), leading.end(), 0);
  Parameters axes("patches: axes", *given.values().at("axes").get<Dict>());
  for (std::size_t i = 0; i < named->values.size(); ++i) {
    const std::string& name = (*named->keys)[i];
    spec.inputs.push_back(
        {{name, *ObjectArgument::in(named->values[i])->array}, axes.get(name, leading)});
  }
  axes.finish();
  return patches_stage(spec);
}

const Registered patches =
    map_stage(
        "patches",
        {object("arrays", Holds::arrays),
         dict_of(list_of(integer("axes"))).by_default(make_dict({})), list_of(integer("shape")),
         integer("count"), seed(), integer("cache_bytes").at_least(0), integer("sweeps").or_none()},
        build_patches)
        .reading(StageDefinition::Input::nothing)
        .printed_as("PatchesMapDataset(shape={shape}, count={count})");

}  // namespace
}  // namespace einkorn
