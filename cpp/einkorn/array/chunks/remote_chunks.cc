#include "einkorn/array/chunks/remote_chunks.h"

#include <algorithm>

#include "einkorn/array/chunks/chunk_targets.h"
#include "einkorn/array/chunks/value_reader.h"
#include "einkorn/base/threads.h"
#include "einkorn/store/request_window.h"

namespace einkorn::arrays {
namespace {

// Fetching a gap of this size costs less than another request.
constexpr std::uint64_t shard_gap_bytes = 64 << 10;
// One connection is slower than a link, and one thread decodes what a request brings.
constexpr std::uint64_t shard_fetch_bytes = 4 << 20;
// A shard of up to this size is fetched whole, without its index first, if most of it is wanted.
constexpr std::uint64_t whole_shard_bytes = 16 << 20;
// A shard that is replaced this often during a read is fetched whole, which no writer can disturb.
constexpr int patient_attempts = 2;
constexpr std::uint64_t hurried_shard_bytes = 1 << 30;
constexpr int most_value_attempts = 32;

using Placed = ValueReader::Placed;

// An object, some of whose bytes have been fetched.
class FetchedPart final : public Object {
 public:
  FetchedPart(const Object& object, std::uint64_t offset, Buffer bytes)
      : object_(object), offset_(offset), bytes_(std::move(bytes)) {}

  std::uint64_t size() const override { return object_.size(); }
  Generation generation() const override { return object_.generation(); }
  std::size_t read_some(std::uint64_t offset, std::span<std::uint8_t> out) const override {
    if (offset < offset_ || offset - offset_ + out.size() > bytes_.size()) {
      return object_.read_some(offset, out);
    }
    std::copy_n(bytes_.data() + (offset - offset_), out.size(), out.data());
    return out.size();
  }

 private:
  const Object& object_;
  std::uint64_t offset_;
  Buffer bytes_;
};

// One request for neighbouring ranges.
struct MergedRanges {
  Extent hull;
  std::vector<Placed> ranges;
};

std::vector<MergedRanges> merge_ranges(std::vector<Placed> ranges) {
  std::ranges::sort(ranges, {}, [](const Placed& placed) { return placed.second.offset; });
  std::vector<MergedRanges> merged;
  for (const Placed& placed : ranges) {
    const auto [offset, size] = placed.second;
    const Extent last = merged.empty() ? Extent{} : merged.back().hull;
    if (merged.empty() || offset - last.offset > last.size + shard_gap_bytes ||
        offset - last.offset + size > std::max(last.size, shard_fetch_bytes)) {
      merged.push_back({{offset, size}, {}});
    }
    Extent& hull = merged.back().hull;
    hull.size = std::max(hull.size, offset - hull.offset + size);
    merged.back().ranges.push_back(placed);
  }
  return merged;
}

// One attempt to read the wanted chunks of one stored value. Its requests' handlers keep it alive.
class ValueFetch final : public std::enable_shared_from_this<ValueFetch> {
 public:
  struct Read {
    const ChunkStore& store;
    const ChunkTargets& chunks;
    RequestWindow& window;
  };

  ValueFetch(const Read& read, std::string key, std::vector<ChunkTargets::Target> targets,
             int attempt)
      : read_(read),
        store_(read.store),
        reader_(store_, std::move(key)),
        targets_(std::move(targets)),
        attempt_(attempt) {}

  void begin() {
    step([&] {
      std::erase_if(targets_, [&](const ChunkTargets::Target& target) {
        const auto entry = reader_.cached(target.cell);
        if (!entry || !reader_.trusts(*entry)) return false;
        deliver(target, entry->data);
        return true;
      });
      for (const ChunkTargets::Target& target : targets_) cells_.push_back(target.cell);
      if (!cells_.empty()) open(store_.array.sharding ? shard_hint() : chunk_hint());
    });
  }

 private:
  using Step = void (ValueFetch::*)();
  using UsePart = void (ValueFetch::*)(const Buffer&, std::uint64_t, const Placed&);

  ReadHint chunk_hint() const {
    ReadHint hint = store_.whole_value_hint();
    const auto entry = attempt_ == 0 ? reader_.cached(cells_[0]) : nullptr;
    if (entry) hint.unless = entry->generation;
    return hint;
  }

  // With a cached index, the first chunks come along with the proof that it is current.
  ReadHint shard_hint() const {
    const auto decoded = static_cast<std::uint64_t>(store_.value_bytes());
    if (attempt_ >= patient_attempts && decoded <= hurried_shard_bytes) {
      return {ReadHint::Part::whole, 2 * hurried_shard_bytes, 0, decoded};
    }
    std::vector<Placed> likely;
    std::uint64_t uncached_bytes = 0;
    bool has_index = true;
    for (const Indices& cell : cells_) {
      if (reader_.cached(cell)) continue;
      uncached_bytes += store_.array.block.bytes;
      const std::optional<Extent> range = reader_.likely_range(cell);
      has_index = has_index && range;
      // The range is a claim.
      if (range && range->size > 0 && range->size <= whole_shard_bytes &&
          range->offset < UINT64_MAX / 4) {
        likely.emplace_back(0, *range);
      }
    }
    if (decoded <= whole_shard_bytes && 2 * uncached_bytes > decoded) {
      return {ReadHint::Part::whole, 2 * whole_shard_bytes, 0, decoded};
    }
    if (!has_index) return store_.array.sharding->index_hint();
    if (likely.empty()) return {};
    const Extent first = merge_ranges(std::move(likely))[0].hull;
    return {.size = first.size, .offset = first.offset};
  }

  // A chunk that lacks the likeliest suffix is asked for with all the others at once.
  void open(const ReadHint& hint) {
    hint_ = hint;
    order_ = store_.habit->order(true);
    ask_for(0);
    next_ = store_.array.may_have_suffix ? &ValueFetch::try_other_names : &ValueFetch::opened;
  }

  void ask_for(std::size_t attempt) {
    ++steps_left_;
    read_.window.ask(
        hint_.part == ReadHint::Part::whole ? hint_.expected_size : hint_.size,
        [this, attempt] {
          return store_.folder.store->start_open(
              store_.folder.path + reader_.key() + chunk_suffixes[order_[attempt]], hint_);
        },
        [self = shared_from_this(), attempt](const Future<ObjectPtr>& object) {
          self->step([&] { self->found_[attempt] = object.get(); });
        });
  }

  void try_other_names() {
    if (found_[0]) return opened();
    for (std::size_t attempt = 1; attempt < order_.size(); ++attempt) ask_for(attempt);
    next_ = &ValueFetch::opened;
  }

  void opened() {
    Suffix suffix = 0;
    for (std::size_t attempt = 0; attempt < order_.size() && !object_; ++attempt) {
      object_ = found_[attempt];
      if (object_) store_.habit->note_found(suffix = order_[attempt]);
    }
    reader_.adopt({object_, suffix});
    if (!store_.array.sharding) return reader_.read(cells_, delivery());
    fetch(reader_.missing_index_parts(cells_), &ValueFetch::use_index_part);
    next_ = &ValueFetch::fetch_chunks;
  }

  void use_index_part(const Buffer& bytes, std::uint64_t offset, const Placed& part) {
    reader_.load_index_part(part.first, FetchedPart(*object_, offset, bytes));
  }

  void fetch_chunks() { fetch(reader_.use_known(cells_, delivery()), &ValueFetch::use_chunk); }

  void use_chunk(const Buffer& bytes, std::uint64_t offset, const Placed& chunk) {
    deliver(targets_[chunk.first],
            reader_.decode_part(bytes, offset, chunk.second, cells_[chunk.first]));
  }

  void fetch(std::vector<Placed> ranges, UsePart use) {
    for (MergedRanges& merged : merge_ranges(std::move(ranges))) {
      ++steps_left_;
      const Extent hull = merged.hull;
      const auto parts = std::make_shared<std::vector<Placed>>(std::move(merged.ranges));
      read_.window.ask(
          hull.size,
          [this, hull] {
            return is_gone_ ? Future<Buffer>::run([] { return Buffer(); })
                            : object_->start_read(hull.offset, hull.size);
          },
          [self = shared_from_this(), hull, parts, use](const Future<Buffer>& bytes) {
            self->step([&] {
              for (const Placed& part : *parts) (*self.*use)(bytes.get(), hull.offset, part);
            });
          });
    }
  }

  // The last step of a stage begins the next, or the next attempt: by then nothing of the old
  // version can still be written over the new.
  void step(const std::function<void()>& work) {
    try {
      if (!is_gone_) work();
    } catch (const VersionGoneError& error) {
      if (attempt_ >= most_value_attempts) refuse_chunk(store_, reader_.key(), error);
      is_gone_ = true;
    } catch (const Error& error) {
      refuse_chunk(store_, reader_.key(), error);
    }
    if (--steps_left_ > 0) return;
    if (is_gone_) {
      std::make_shared<ValueFetch>(read_, reader_.key(), std::move(targets_), attempt_ + 1)
          ->begin();
    } else if (const Step next = std::exchange(next_, nullptr)) {
      ++steps_left_;
      step([&] { (this->*next)(); });
    }
  }

  ValueReader::Use delivery() const {
    return [this](std::size_t i, const auto& block) { deliver(targets_[i], block); };
  }

  void deliver(const ChunkTargets::Target& target, const std::optional<Buffer>& block) const {
    store_.check_found(block);
    read_.chunks.deliver(target, block);
  }

  const Read& read_;
  const ChunkStore& store_;
  ValueReader reader_;
  std::vector<ChunkTargets::Target> targets_;
  std::vector<Indices> cells_;
  const int attempt_;
  ReadHint hint_;
  SuffixHabit::Order order_{};
  std::array<ObjectPtr, chunk_suffixes.size()> found_;
  ObjectPtr object_;
  Step next_ = nullptr;
  std::atomic<std::size_t> steps_left_{1};
  std::atomic<bool> is_gone_{false};
};

}  // namespace

void read_remote_chunks(const ChunkStore& store, std::span<const DriverRead> reads,
                        const FutureState* task) {
  const StoredArray& array = store.array;
  const ChunkTargets chunks(array, reads);
  std::vector<std::vector<std::size_t>> shards;
  if (array.sharding) shards = chunks.by_value();
  RequestWindow window;
  const ValueFetch::Read read{store, chunks, window};
  const std::size_t work = std::min<std::size_t>(chunks.size(), 1 << 20) * array.block.bytes;
  const std::size_t threads =
      std::min({static_cast<std::size_t>(core_count()), chunks.size(), 1 + (work >> 20)});
  window.run(
      array.sharding ? shards.size() : chunks.size(), static_cast<int>(threads), task,
      [&](std::size_t i) {
        std::vector<ChunkTargets::Target> targets;
        for (const std::size_t number : array.sharding ? std::span(shards[i]) : std::span(&i, 1)) {
          targets.push_back(chunks[number]);
        }
        std::string key = array.key_of(targets[0].cell);
        std::make_shared<ValueFetch>(read, std::move(key), std::move(targets), 0)->begin();
      });
}

}  // namespace einkorn::arrays
