#include "einkorn/record/array_record/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "einkorn/base/fork.h"
#include "einkorn/base/lru_cache.h"
#include "einkorn/record/array_record/record_group.h"
#include "einkorn/record/format.h"

namespace einkorn {
namespace {

// Chunks up to this size are read into a buffer that the thread reuses, together with their
// neighbours. A larger one gets a buffer of its own, which its records can then share.
constexpr std::uint64_t small_chunk_bytes = 16 << 10;
constexpr std::uint64_t merged_read_bytes = 128 << 10;
// Copying a gap of this size costs about as much as another call.
constexpr std::uint64_t merged_gap_bytes = 2048;
constexpr std::size_t group_cache_bytes = std::size_t{256} << 20;
// The postscript, with a footer of usual size.
constexpr std::uint64_t file_tail_bytes = 3 * riegeli::block_size;
// How often one read goes on after the file was replaced by a copy of itself.
constexpr int most_reopenings = 8;

using GroupCache = LruCache<std::pair<std::uint64_t, std::size_t>, riegeli::RecordGroup>;

GroupCache& group_cache() {
  return made_once([] { return new GroupCache(group_cache_bytes); });
}

// Whichever thread comes first decides the value. Nobody waits, so a fork cannot strand a lock.
template <typename T>
const T& set_once(std::atomic<const T*>& slot, T value) {
  auto fresh = std::make_unique<const T>(std::move(value));
  const T* current = nullptr;
  return slot.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

// Returns look(file), with the end of a remote file fetched in one request.
template <typename Look>
auto look_at_tail(const Store& store, const ObjectPtr& file, Look look) {
  if (!store.is_remote()) return look(*file);
  ReadPlan plan;
  const std::uint64_t size = std::min(file->size(), file_tail_bytes);
  return look(*plan.add(file, {{file->size() - size, size}}));
}

// A view, unless that would let a small record keep a much larger buffer alive.
Buffer share_or_copy(const Buffer& values, std::string_view record) {
  if (values.size() > small_chunk_bytes && record.size() < values.size() / 16) {
    return Buffer::copy_of(record);
  }
  return values.slice(record.data() - values.view().data(), record.size());
}

// One call of ArrayRecordReader::read.
class RunReader {
 public:
  RunReader(const Object& file, const ArrayRecordIndex& index, std::uint64_t cache_id,
            std::span<const std::int64_t> records, ArrayRecordReader::Receiver& receiver)
      : file_(file), index_(index), cache_id_(cache_id), records_(records), receiver_(receiver) {}

  // Reads from the position `begin`, and moves that on.
  void read(std::size_t& begin) {
    for (std::size_t end = 0; begin < records_.size(); begin = end) {
      end = begin + 1;
      try {
        if (records_[begin] >= index_.records()) {
          throw OutOfRangeError(fmt::format("the file has only {} records", index_.records()));
        }
        const std::size_t chunk = index_.chunk_of(records_[begin]);
        const std::int64_t next_chunk = index_.first_record(chunk + 1);
        while (end < records_.size() && records_[end] < next_chunk) ++end;
        read_chunk(chunk, begin, end);
      } catch (const VersionGoneError&) {
        throw;
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::cancelled) throw;
        for (std::size_t i = begin; i < end; ++i) receiver_.fail(i, error);
      }
    }
  }

 private:
  void read_chunk(std::size_t chunk, std::size_t begin, std::size_t end) {
    const std::int64_t first = index_.first_record(chunk);
    const auto count = static_cast<std::uint64_t>(index_.first_record(chunk + 1) - first);
    GroupCache::ValuePtr group = count > 1 ? group_cache().find({cache_id_, chunk}) : nullptr;
    if (!group) {
      Buffer own;
      const riegeli::Chunk parsed =
          riegeli::parse_chunk(fetch(chunk, end, own), index_.offset(chunk));
      if (parsed.records != count) {
        throw CorruptDataError(
            fmt::format("its chunk has {} records, and the footer says {}", parsed.records, count));
      }
      // Most of a padded chunk's buffer can be padding.
      const Buffer* owner = !own.empty() && parsed.decoded_size >= own.size() / 4 ? &own : nullptr;
      if (count == 1) {
        Buffer record = riegeli::decode_lone_record(parsed, owner);
        for (std::size_t i = begin + 1; i < end; ++i) receiver_.receive(i, record);
        receiver_.receive(begin, std::move(record));
        return;
      }
      group = std::make_shared<riegeli::RecordGroup>(riegeli::decode_group(parsed, owner));
      if (end - begin < count) {
        group_cache().insert({cache_id_, chunk}, group, group->values.size() + 4 * count);
      }
    }
    const Buffer values = end - begin > 1 ? group->values.with_private_count() : group->values;
    for (std::size_t i = begin; i < end; ++i) {
      receiver_.receive(i, share_or_copy(values, (*group)[records_[i] - first]));
    }
  }

  // The chunk's bytes, or as many as the file still has. `later` is the next position to be read.
  std::span<std::uint8_t> fetch(std::size_t chunk, std::size_t later, Buffer& own) {
    const std::uint64_t begin = index_.offset(chunk);
    const std::uint64_t size = index_.offset(chunk + 1) - begin;
    if (size > small_chunk_bytes) {
      if (size > 2 * riegeli::max_chunk_bytes) {
        throw LimitExceededError(fmt::format("its chunk claims {} bytes, and the limit is {}", size,
                                             riegeli::max_chunk_bytes));
      }
      own = Buffer::allocate(size);
      return {own.data(), file_.read_some(begin, {own.data(), size})};
    }
    if (begin + size > window_begin_ + window_.size()) {
      thread_local std::vector<std::uint8_t> scratch(merged_read_bytes);
      const std::span room(scratch.data(), merged_end(begin, begin + size, later) - begin);
      window_ = {};
      window_begin_ = begin;
      window_ = room.first(file_.read_some(begin, room));
    }
    const std::span rest = window_.subspan(begin - window_begin_);
    return rest.first(std::min<std::uint64_t>(size, rest.size()));
  }

  std::uint64_t merged_end(std::uint64_t begin, std::uint64_t end, std::size_t later) const {
    for (; later < records_.size() && records_[later] < index_.records(); ++later) {
      const std::size_t chunk = index_.chunk_of(records_[later]);
      const std::uint64_t from = index_.offset(chunk);
      const std::uint64_t to = index_.offset(chunk + 1);
      if (from > end + merged_gap_bytes || to - from > small_chunk_bytes ||
          to - begin > merged_read_bytes) {
        break;
      }
      end = to;
    }
    return end;
  }

  const Object& file_;
  const ArrayRecordIndex& index_;
  std::uint64_t cache_id_;
  std::span<const std::int64_t> records_;
  ArrayRecordReader::Receiver& receiver_;
  std::span<std::uint8_t> window_;  // The bytes last read into the thread's buffer.
  std::uint64_t window_begin_ = 0;
};

const RegisteredRecordFormat array_record_format({
    .name = "ArrayRecord",
    .description = "an ArrayRecord",
    .source = "ArrayRecordDataSource",
    .name_parts = {"array_record", "arrayrecord"},
    .matches_start =
        [](std::string_view start) {
          return start.starts_with("\x83\xaf\x70\xd1\x0d\x88\x4a\x3f");
        },
});

}  // namespace

ArrayRecordReader::ArrayRecordReader(Location location)
    : file_(std::move(location), [](const Store& store, const ObjectPtr& file) {
        return look_at_tail(store, file, array_record_sample);
      }) {
  static std::atomic<std::uint64_t> readers{0};
  cache_id_ = readers++;
}

ArrayRecordReader::~ArrayRecordReader() {
  group_cache().erase({cache_id_, 0}, {cache_id_ + 1, 0});
  delete index_.load();
}

ArrayRecordIndex ArrayRecordReader::load_index() const {
  for (int attempt = 0;; ++attempt) {
    ObjectPtr file;
    try {
      file = file_.get();
      return look_at_tail(*location().store, file,
                          [](const Object& object) { return ArrayRecordIndex(object); });
    } catch (const VersionGoneError&) {
      if (attempt == most_reopenings) throw;
      if (file) file_.forget(file->generation());
    }
  }
}

const ArrayRecordIndex& ArrayRecordReader::index() const {
  const ArrayRecordIndex* loaded = index_.load(std::memory_order_acquire);
  return loaded != nullptr ? *loaded : set_once(index_, load_index());
}

std::int64_t ArrayRecordReader::count(bool keep_index) const {
  return keep_index ? index().records() : load_index().records();
}

ObjectPtr ArrayRecordReader::plan(std::span<const std::int64_t> records, ReadPlan& plan) const {
  const ArrayRecordIndex& chunks = index();
  std::vector<Extent> extents;
  for (const std::int64_t record : records) {
    if (record >= chunks.records()) break;
    const std::size_t chunk = chunks.chunk_of(record);
    const Extent extent{chunks.offset(chunk), chunks.offset(chunk + 1) - chunks.offset(chunk)};
    const bool is_known = !extents.empty() && extents.back().offset == extent.offset;
    if (!is_known && extent.size <= 2 * riegeli::max_chunk_bytes &&
        !group_cache().find({cache_id_, chunk})) {
      extents.push_back(extent);
    }
  }
  return plan.add(file_.get(), std::move(extents));
}

void ArrayRecordReader::read(std::span<const std::int64_t> records, Receiver& receiver,
                             ObjectPtr planned) const {
  std::size_t next = 0;
  try {
    std::optional<ReadPlan> own_plan;
    ObjectPtr file = std::move(planned);
    for (int attempt = 0; next < records.size(); ++attempt) {
      try {
        if (!file) {
          file = file_.is_remote() ? plan(records.subspan(next), own_plan.emplace()) : file_.get();
        }
        if (!has_index()) file_.check_unchanged(*file);
        RunReader(*file, index(), cache_id_, records, receiver).read(next);
        const std::size_t end = std::exchange(next, 0);
        file_.check_unchanged(*file);
        next = end;
      } catch (const VersionGoneError&) {
        if (attempt == most_reopenings) throw;
        if (file) file_.forget(std::exchange(file, nullptr)->generation());
      }
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::cancelled) throw;
    for (; next < records.size(); ++next) receiver.fail(next, error);
  }
}

}  // namespace einkorn
