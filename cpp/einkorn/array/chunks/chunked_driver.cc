#include "einkorn/array/chunks/chunked_driver.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/array/chunks/chunks.h"
#include "einkorn/array/chunks/shared_decoding.h"
#include "einkorn/array/chunks/value_reader.h"
#include "einkorn/array/core/blocks.h"
#include "einkorn/array/data/selection.h"
#include "einkorn/base/fork.h"

namespace einkorn::arrays {
namespace {

// A read that decodes no more than this is done by the thread that asks.
constexpr double quick_read_bytes = 128 << 10;
constexpr double chunk_overhead_bytes = 8192;

// One for all drivers, since fork() has to know it.
std::mutex& chunk_stores_mutex() {
  return made_once([] { return new_fork_safe_mutex(); });
}

// The time since which something cached must have been seen to be current.
double recheck_bound(const Json& spec, const char* name, const Json& fallback) {
  const Json* option = &member(spec, name);
  if (option->is_null()) option = &member(spec, "recheck_cached");
  if (option->is_null()) option = &fallback;
  if (option->is_boolean()) return option->get<bool>() ? HUGE_VAL : -HUGE_VAL;
  if (*option == "open") return current_time();
  if (!option->is_number()) refuse_json(name, *option, R"(true, false, "open" or a time)");
  return option->get<double>();
}

void check_constraints(const ArrayFormat& format, const StoredArray& array, const Json& spec) {
  for (const std::string_view name : format.spec_members()) {
    const Json& wanted = member(spec, name);
    if (!name.ends_with("metadata") || wanted.is_null()) continue;
    require_object(wanted, name);
    const Json& actual = member(*array.spec_with_defaults, name);
    for (const auto& [key, value] : wanted.items()) {
      if (!satisfies(actual, {{key, value}})) {
        throw InvalidArgumentError(fmt::format("its {} is {}, and the spec asks for {}", key,
                                               dump_json(member(actual, key)), dump_json(value)));
      }
    }
  }
}

// In an array that cannot grow, a shard that spans a dimension is as good as a longer one.
void cut_overhang(const StoredArray& array, ChunkGrid& wanted) {
  if (!array.sharding || std::ranges::any_of(array.domain, &Dim::implicit_upper)) return;
  for (std::size_t i = 0; i < std::min(wanted.shape.size(), array.domain.size()); ++i) {
    std::optional<Index>& size = wanted.shape[i].value;
    const Index actual = array.value_shape[i];
    if (size > actual && actual >= array.domain[i].bounds.size()) size = actual;
  }
}

// The array's schema, with what `wanted` adds, such as labels that the format does not store.
Schema check_schema(const StoredArray& array, Schema wanted) {
  cut_overhang(array, wanted.layout.write_chunk);
  Schema schema = array.full_schema();
  if (wanted.fill_value && !schema.fill_value) {
    throw InvalidArgumentError("it has no fill value, and the spec asks for one");
  }
  schema.merge(wanted);
  return schema;
}

double chunks_spanned(const StoredArray& array, const IndexTransform& transform) {
  return volume_of(cells_touched(transform.output_box(), array.grid_origin, array.block.shape));
}

// Of whichever version.
bool is_cached(const ChunkStore& store, const IndexTransform& transform) {
  if (!store.cache) return false;
  const Selection selection(transform, Indices(transform.rank()));
  const Partition chunks(selection, store.array.grid_origin, store.array.block.shape);
  Indices cell;
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    chunks.piece(i, cell);
    if (!ValueReader(store, store.array.key_of(cell)).cached(cell)) return false;
  }
  return true;
}

class ChunkedDriver final : public Driver, public std::enable_shared_from_this<ChunkedDriver> {
 public:
  ChunkedDriver(const ArrayFormat& format, KvStore folder, Json spec)
      : format_(format),
        folder_(std::move(folder)),
        spec_(std::move(spec)),
        chunk_options_{recheck_bound(spec_, "recheck_cached_data", true),
                       bool_member(spec_, "fill_missing_data_reads", true),
                       bool_member(spec_, "store_data_equal_to_fill_value", false)},
        metadata_bound_(recheck_bound(spec_, "recheck_cached_metadata", "open")) {}

  void open(const Schema& wanted, OpenMode mode) {
    assumed_ = mode.assume_metadata;
    Json document;
    bool created = false;
    if (assumed_ || mode.delete_existing) {
      document = format_.create(nullptr, spec_, wanted);
      // Nothing is deleted for a spec that turns out to be wrong.
      check_schema(format_.parse(document, spec_), wanted);
    }
    if (mode.delete_existing) folder_.delete_range("", "");
    if (!assumed_) {
      document = folder_.update_json(format_.metadata_key(), [&](Json& stored) {
        created = stored.is_null() || !format_.holds_array(stored, spec_);
        if (created && !mode.create) {
          throw NotFoundError(
              fmt::format("its {} {}", format_.metadata_key(),
                          stored.is_null() ? "does not exist" : "holds no such array"));
        }
        if (!created && !mode.open) throw AlreadyExistsError("it exists already");
        if (!created) return;
        stored = format_.create(stored, spec_, wanted);
        check_schema(format_.parse(stored, spec_), wanted);
      });
    }
    StoredArray array = format_.parse(document, spec_);
    if (!assumed_) format_.sync_labels(folder_, array.domain, wanted, created);
    try {
      if (!created && !assumed_) check_constraints(format_, array, spec_);
      for (const Dim& dim : check_schema(array, wanted).domain.value_or(IndexDomain())) {
        labels_.push_back(dim.label);
      }
    } catch (const InvalidArgumentError& error) {
      // Programs written for TensorStore know a stored array that does not match by this word.
      throw InvalidArgumentError(fmt::format("FAILED_PRECONDITION: {}", error.what()));
    }
    if (array.spec->contains("scale_index")) spec_["scale_index"] = (*array.spec)["scale_index"];
    dtype_ = array.block.dtype;
    adopt(std::move(array));
    if (created) metadata_changed();
    // What was there may have been in another format.
    for (const ArrayFormat* other : stored_formats()) {
      if (mode.delete_existing && other != &format_) other->update_copies(folder_, Reach::node);
    }
    if (const ScopePtr& scope = chunks_->scope()) scope->sweep();
  }

  const DataType& dtype() const override { return dtype_; }

  IndexDomain domain() const override {
    if (metadata_bound_ == HUGE_VAL) refresh();
    return chunks()->array().domain;
  }

  Schema schema() const override { return chunks()->array().full_schema(); }

  Json spec(SpecDetail detail) const override {
    const bool minimal = detail == SpecDetail::minimal;
    Json json = *chunks()->array().spec;
    for (const std::string_view name : format_.spec_members()) {
      if (minimal && !assumed_ && name.ends_with("metadata")) json.erase(name);
    }
    for (const char* name : {"recheck_cached", "recheck_cached_data", "recheck_cached_metadata",
                             "fill_missing_data_reads", "store_data_equal_to_fill_value"}) {
      if (spec_.contains(name)) json[name] = spec_[name];
    }
    if (assumed_) json["assume_metadata"] = true;
    json["driver"] = format_.name();
    json["kvstore"] = folder_.spec();
    return json;
  }

  void read(const IndexTransform& transform, const NdArray& out,
            const FutureState* task) const override {
    const DriverRead read{&transform, &out};
    chunks_holding(transform)->read({&read, 1}, task);
  }

  void read_together(std::span<const DriverRead> reads) const override {
    for (const DriverRead& read : reads) chunks_holding(*read.transform);
    chunks()->read(reads, nullptr);
  }

  bool is_quick(const IndexTransform& transform) const override {
    if (folder_.store->is_remote()) return false;
    const auto store = chunks();
    const StoredArray& array = store->array();
    if (result_bytes(transform) > quick_read_bytes) return false;
    const double count = chunks_spanned(array, transform);
    return count * (static_cast<double>(array.block.bytes) + chunk_overhead_bytes) <=
               quick_read_bytes ||
           (count * chunk_overhead_bytes <= quick_read_bytes && !folder_.transaction &&
            is_cached(*store->store(), transform));
  }

  // Another read may want the rest of a chunk.
  std::shared_ptr<const void> share_read(const IndexTransform& transform) const override {
    const auto store = chunk_store();
    const std::size_t bytes = store->array.block.bytes;
    const bool leaves_most = 2 * result_bytes(transform) <=
                             static_cast<double>(bytes) * chunks_spanned(store->array, transform);
    return bytes >= least_shared_bytes && leaves_most ? keep_decodings(store) : nullptr;
  }

  Future<Done> write(const IndexTransform& transform, const NdArray& source) const override {
    return chunks()->write(transform, source, this, [self = shared_from_this()](auto writes) {
      self->store_writes(writes);
    });
  }

  void refresh() const override {
    if (assumed_ || metadata_bound_ == -HUGE_VAL) return;
    adopt(parse_again(folder_.read_json(format_.metadata_key())));
  }

  void resize(const std::vector<std::optional<Index>>& ends,
              const std::vector<std::optional<Interval>>& spans,
              const ResizeOptions& options) const override {
    const std::string shape_member(format_.shape_member());
    if (shape_member.empty() || assumed_) Driver::resize(ends, spans, options);
    bool shrinks = false;
    const Json document = folder_.update_json(format_.metadata_key(), [&](Json& stored) {
      const IndexDomain domain = parse_again(stored).domain;
      shrinks = false;
      for (std::size_t i = 0; i < ends.size(); ++i) {
        check_resize(i, domain[i], ends[i], spans[i], options);
        if (const std::optional<Index> end = ends[i]) {
          stored[shape_member][i] = *end;
          shrinks = shrinks || *end < domain[i].bounds.end();
        }
      }
      parse_again(stored);
    });
    adopt(parse_again(document));
    metadata_changed();
    // The metadata goes first, so that a kill cannot leave holes inside the array.
    if (shrinks && !options.metadata_only) chunks()->remove_outside();
  }

  StorageQuery query_storage(const IndexTransform& transform, StorageQuery asked) const override {
    return chunks_holding(transform)->query(transform, asked);
  }

  StoredBoxes stored_boxes() const override {
    const auto store = chunk_store();
    if (folder_.transaction || !store->options.fills_missing || store->options.stores_fill)
      return std::nullopt;
    std::vector<Box> boxes;
    try {
      const std::vector<std::string> keys = store->list_keys();
      // A store whose listing lacks even the metadata has none that can be trusted.
      if (!assumed_ && store->array.folder.empty() &&
          std::ranges::count(keys, format_.metadata_key()) == 0) {
        return std::nullopt;
      }
      for (const std::string& key : keys) {
        if (std::optional<Box> box = store->array.box_of(key)) boxes.push_back(std::move(*box));
      }
    } catch (const UnsupportedError&) {
      return std::nullopt;
    } catch (const PermissionDeniedError&) {
      return std::nullopt;
    }
    return boxes;
  }

  std::shared_ptr<const ChunkStore> chunk_store() const override { return chunks()->store(); }

  void add_parts(const Box& box, std::vector<Part>& parts) const override {
    parts.push_back({this, box, Part::Kind::stored});
  }

  std::optional<KvStore> kvstore() const override { return folder_; }

  void metadata_changed() const override {
    format_.update_copies(folder_, Reach::node);
    if (!folder_.transaction) return;
    // The array that this one was bound from learns of the change when that is committed.
    if (const auto origin = origin_.lock()) {
      folder_.transaction->after_commit(fmt::format("{}", static_cast<const void*>(origin.get())),
                                        [origin] { origin->refresh(); });
    }
  }

  void add_scopes(std::vector<ScopePtr>& scopes) const override {
    if (ScopePtr scope = chunks()->scope()) scopes.push_back(std::move(scope));
  }

  TransactionPtr transaction() const override { return folder_.transaction; }

  DriverPtr with_transaction(const TransactionPtr& transaction) const override {
    const auto origin = folder_.transaction ? origin_.lock() : shared_from_this();
    if (!transaction) return origin ? origin : bound_to(nullptr, nullptr);
    if (!origin) return bound_to(transaction, nullptr);
    // Every view of one array in one transaction sees the same resizes.
    return std::static_pointer_cast<const Driver>(transaction->share(
        origin, [&]() -> DriverPtr { return origin->bound_to(transaction, origin); }));
  }

 private:
  DriverPtr bound_to(const TransactionPtr& transaction,
                     const std::shared_ptr<const ChunkedDriver>& origin) const {
    const auto bound =
        std::make_shared<ChunkedDriver>(format_, folder_.with_transaction(transaction), spec_);
    bound->origin_ = origin;
    bound->assumed_ = assumed_;
    bound->dtype_ = dtype_;
    bound->labels_ = labels_;
    bound->adopt(chunks()->array());
    // The shape is something that the transaction reads, and may have changed.
    if (transaction && transaction->is_open() && !assumed_ &&
        !transaction->changes().passes_through(
            {folder_.store, folder_.full_key(format_.metadata_key())})) {
      bound->adopt(parse_again(bound->folder_.read_json(format_.metadata_key())));
    }
    return bound;
  }

  double result_bytes(const IndexTransform& transform) const {
    auto bytes = static_cast<double>(dtype_.size);
    for (const Dim& dim : transform.domain) bytes *= static_cast<double>(dim.bounds.size());
    return bytes;
  }

  std::shared_ptr<const Chunks> chunks() const {
    const std::lock_guard lock(chunk_stores_mutex());
    return chunks_;
  }

  // The array may have shrunk since the transform was checked.
  std::shared_ptr<const Chunks> chunks_holding(const IndexTransform& transform) const {
    auto store = chunks();
    if (!has_changed_shape_) return store;
    const Box box = transform.output_box();
    if (store->array().clip(box) != box) {
      throw OutOfRangeError(
          fmt::format("the array has been resized to {}", domain_text(store->array().domain)));
    }
    return store;
  }

  void store_writes(std::span<PendingWrite> writes) const {
    // A write that a resize has overtaken fails alone.
    const auto fits = [&](PendingWrite& write) {
      try {
        chunks_holding(write.transform);
      } catch (const OutOfRangeError&) {
        write.error = std::current_exception();
      }
      return !write.error;
    };
    chunks()->store({writes.begin(), std::stable_partition(writes.begin(), writes.end(), fits)});
  }

  void adopt(StoredArray array) const {
    for (std::size_t i = 0; i < labels_.size(); ++i) array.domain[i].label = labels_[i];
    auto store = std::make_shared<const Chunks>(std::move(array), folder_, chunk_options_);
    const std::lock_guard lock(chunk_stores_mutex());
    if (chunks_ && chunks_->array().domain != store->array().domain) has_changed_shape_ = true;
    chunks_.swap(store);
  }

  // For metadata that may have been changed in any way since the array was opened.
  StoredArray parse_again(const Json& document) const {
    const std::string name = folder_.describe(format_.metadata_key());
    if (document.is_null() || !format_.holds_array(document, spec_)) {
      throw NotFoundError(fmt::format("the array of {} has been deleted", name));
    }
    StoredArray array = format_.parse(document, spec_);
    if (array.block.dtype != dtype_ || array.domain.size() != labels_.size() ||
        array.value_shape != chunks()->array().value_shape) {
      throw ConflictError(fmt::format("{} has been replaced by another array", name));
    }
    return array;
  }

  static void check_resize(std::size_t number, const Dim& dim, std::optional<Index> end,
                           std::optional<Interval> span, const ResizeOptions& options) {
    const char* why = nullptr;
    if (span &&
        (span->min != dim.bounds.min || (span->max != infinity && span->max != dim.bounds.max))) {
      why = "the view shows only part of it, and resize_tied_bounds is not set";
    }
    if (end && (!dim.implicit_upper || *end < dim.bounds.min || *end > infinity)) {
      why = "that is no valid bound for it";
    }
    if (end && options.expand_only && *end < dim.bounds.end()) why = "expand_only is set";
    if (end && options.shrink_only && *end > dim.bounds.end()) why = "shrink_only is set";
    if (why != nullptr) {
      throw InvalidArgumentError(fmt::format("cannot resize the array, for dimension {}, {}: {}",
                                             number, dim.text(), why));
    }
  }

  const ArrayFormat& format_;
  KvStore folder_;
  Json spec_;
  ChunkOptions chunk_options_;
  double metadata_bound_;
  std::weak_ptr<const ChunkedDriver> origin_;
  bool assumed_ = false;
  DataType dtype_;
  std::vector<std::string> labels_;
  mutable std::shared_ptr<const Chunks> chunks_;
  mutable std::atomic<bool> has_changed_shape_{false};
};

}  // namespace

DriverPtr open_chunked(const ArrayFormat& format, const KvStore& folder, const Json& spec,
                       const Schema& schema, OpenMode mode) {
  try {
    auto driver = std::make_shared<ChunkedDriver>(format, folder, spec);
    driver->open(schema, mode);
    return driver;
  } catch (const Error& error) {
    throw_error(error.kind(), fmt::format("cannot open the {} array at {}: {}", format.name(),
                                          folder.describe(""), error.what()));
  }
}

}  // namespace einkorn::arrays
