// The datasets of the C++ API. Include <einkorn/pipeline.h>, which has the ops too.
#pragma once

#include <functional>
#include <iterator>
#include <map>

#include "einkorn/base/values.h"
#include "einkorn/pipeline/core/op.h"
#include "einkorn/pipeline/core/read_options.h"
#include "einkorn/pipeline/core/source.h"

namespace einkorn {

class Array;
class IterDataset;
struct DatasetNode;

// An op from ops::, make_op or load_transform. Call it to prepare one element, as a server does.
class Transform {
 public:
  template <typename T>
  Transform(std::shared_ptr<T> op) : op_(std::move(op)) {}

  // A filter gives None for what it rejects, and a flat map a List.
  Element operator()(Element element) const;
  // For a random one: what random_map with this seed gives at this index.
  Element operator()(Element element, std::uint64_t seed, std::uint64_t index) const;

  const OpPtr& op() const { return op_; }

 private:
  OpPtr op_;
};

class DataSource {
 public:
  // Your own. It is saved as a placeholder of this name.
  explicit DataSource(SourcePtr source, const std::string& name = "source");

 private:
  friend struct ApiAccess;
  DataSource() = default;
  Element argument_;
};

// Paths may be URLs, globs or "name@N".
namespace sources {
DataSource array_record(const std::vector<std::string>& paths);
DataSource tfrecord(const std::vector<std::string>& paths);
DataSource files(const std::vector<std::string>& paths);
DataSource folder(const std::string& root, const std::string& key = "image",
                  const std::optional<std::vector<std::string>>& classes = {});
DataSource web_dataset(const std::vector<std::string>& paths,
                       const std::optional<std::vector<std::string>>& fields = {});
DataSource tfds(const std::string& directory, const std::string& split = "train",
                bool decode_images = true);
// Without `columns`, an element has all the fields of its line.
DataSource json_lines(const std::vector<std::string>& paths,
                      const std::optional<std::vector<std::string>>& columns = {});
// Bare tokens need `dtype`. With `eos`, a flat file is cut into documents.
DataSource token_files(const std::vector<std::string>& paths, std::optional<DType> dtype = {},
                       std::optional<std::int64_t> eos = {});
// The rows of a tensor, or of a dict of them. It is saved as a placeholder of this name.
DataSource tensors(Element tensors, const std::string& name = "source");
// The rows of a stored array, or dicts of the rows of several.
DataSource rows(const Array& array);
DataSource rows(const std::vector<std::pair<std::string, Array>>& arrays);
}  // namespace sources

struct ShardOptions {
  std::int64_t shard_index = 0;
  std::int64_t shard_count = 1;
  bool drop_remainder = false;
};

struct StageStats {
  std::string name;
  double seconds;  // Summed over threads.
  std::int64_t count;
  std::int64_t errors;
};

// Any thread may call it; calls take turns. Its destructor waits for the work that has begun, so
// none of your functions runs afterwards.
class DatasetIterator {
 public:
  DatasetIterator(DatasetIterator&&) noexcept;
  DatasetIterator& operator=(DatasetIterator&&) noexcept;
  ~DatasetIterator();

  // Nothing at the end. If the element failed this throws, and the next call goes on after it.
  std::optional<Element> next();
  // The position after what next has returned, as JSON. It is Python's `get_state()`.
  std::string get_state();
  // With `check`, it must be from a pipeline with the same order. A refusal changes nothing.
  void set_state(std::string_view json, bool check = true);
  std::vector<StageStats> stats() const;

 private:
  friend class Dataset;
  struct Running;
  explicit DatasetIterator(const DatasetNode& node);
  std::unique_ptr<Running> running_;
};

// What both kinds of dataset can do.
class Dataset {
 public:
  class Cursor {
   public:
    explicit Cursor(DatasetIterator iterator) : iterator_(std::move(iterator)) { ++*this; }
    Element& operator*() { return *element_; }
    void operator++() { element_ = iterator_.next(); }
    bool operator==(std::default_sentinel_t /*end*/) const { return !element_; }

   private:
    DatasetIterator iterator_;
    std::optional<Element> element_;
  };

  DatasetIterator iterator() const { return DatasetIterator(*node_); }
  Cursor begin() const { return Cursor(iterator()); }
  static std::default_sentinel_t end() { return {}; }

 protected:
  friend struct ApiAccess;
  Dataset() = default;
  std::shared_ptr<const DatasetNode> node_;
};

// The stages that both kinds have. A function is called from many threads at once, and cannot be
// saved; register_transform makes a class that can. Without a seed, one is derived from `seed`.
template <typename Self>
class DatasetStages : public Dataset {
 public:
  Self map(const Transform& transform) const;
  Self map(std::function<Element(Element)> function) const;
  Self map_with_index(std::function<Element(std::int64_t, Element)> function) const;
  Self random_map(const Transform& transform, std::optional<std::uint64_t> seed = {}) const;
  Self random_map(std::function<Element(Element, Random&)> function,
                  std::optional<std::uint64_t> seed = {}) const;
  Self filter(const Transform& transform) const;
  Self filter(std::function<bool(Element)> function) const;
  Self flat_map(const Transform& transform) const;
  // Each by the method for its role.
  Self apply(const std::vector<Transform>& transforms) const;
  Self ignore_errors() const;
  Self batch(std::int64_t batch_size, bool drop_remainder = false) const;
  Self seed(std::uint64_t seed) const;
  Self shard(const ShardOptions& options) const;
  // Without a count, for ever.
  Self repeat(std::optional<std::int64_t> num_epochs = {}) const;

  // Any other stage, by the name and the parameters that it has in a saved pipeline.
  Self then(const std::string& stage, Dict parameters = {}) const;
};

struct PatchOptions {
  std::vector<std::int64_t> shape;
  std::int64_t count = 0;
  std::uint32_t seed = 0;
  std::size_t cache_bytes = std::size_t{256} << 20;
  std::map<std::string, std::vector<std::int64_t>> axes = {};  // By default, the leading ones.
};

struct PackOptions {
  std::vector<std::string> keys = {"tokens"};
  std::int64_t overlap = 0;
  bool whole = false;
  std::string too_long = "error";  // Or "drop" or "truncate".
  bool drop_remainder = false;
};

class MapDataset : public DatasetStages<MapDataset> {
 public:
  static MapDataset source(const DataSource& source);
  static MapDataset range(std::int64_t stop) { return range(0, stop); }
  static MapDataset range(std::int64_t start, std::int64_t stop, std::int64_t step = 1);
  static MapDataset patches(const std::vector<std::pair<std::string, Array>>& arrays,
                            const PatchOptions& options);
  static MapDataset mix(const std::vector<MapDataset>& datasets,
                        const std::vector<double>& weights = {});
  // `phases` has, for the first index of each phase, the weights of the datasets by their names.
  static MapDataset mix_in_phases(
      const std::map<std::string, MapDataset>& datasets,
      const std::map<std::int64_t, std::map<std::string, double>>& phases);
  static MapDataset concatenate(const std::vector<MapDataset>& datasets);
  static MapDataset zip(const std::vector<MapDataset>& datasets);

  std::int64_t size() const;
  // An index past the size means a later epoch. None stands for an element that was filtered out.
  Element operator[](std::int64_t index) const;

  using DatasetStages::flat_map;
  MapDataset flat_map(std::function<std::vector<Element>(Element)> function,
                      std::int64_t max_fan_out) const;
  MapDataset shuffle(std::optional<std::uint32_t> seed = {}) const;
  MapDataset block_shuffle(std::optional<std::uint32_t> seed = {}, std::int64_t window = 8,
                           std::optional<std::int64_t> block_size = {}) const;
  // As Python's [start:stop:step].
  MapDataset slice(std::optional<std::int64_t> start, std::optional<std::int64_t> stop,
                   std::int64_t step = 1) const;
  MapDataset gather(const std::vector<std::int64_t>& indices) const;
  std::vector<MapDataset> split(const std::vector<double>& fractions, std::uint32_t seed = 0) const;
  // Rows of tokens. It plans them now, and reads every document if their lengths are not known.
  MapDataset pack(std::int64_t length, const PackOptions& options = {}) const;
  // Such as sources::tensors of one tensor, with an integer for each document.
  MapDataset with_lengths(const DataSource& lengths) const;
  Tensor measure_lengths(const std::string& key = "tokens") const;
  IterDataset to_iter_dataset(const ReadOptions& options = {}) const;

 private:
  friend struct ApiAccess;
  MapDataset() = default;
};

class IterDataset : public DatasetStages<IterDataset> {
 public:
  // The records of TFRecord files in order. They may be compressed.
  static IterDataset tfrecord(const std::vector<std::string>& paths);
  static IterDataset json_lines(const std::vector<std::string>& paths,
                                const std::optional<std::vector<std::string>>& columns = {});
  static IterDataset web_dataset(const std::vector<std::string>& paths,
                                 std::optional<std::uint32_t> shuffle_seed = {});
  static IterDataset mix(const std::vector<IterDataset>& datasets,
                         const std::vector<double>& weights = {});
  static IterDataset zip(const std::vector<IterDataset>& datasets, bool strict = true);
  static IterDataset interleave(const std::vector<IterDataset>& datasets,
                                std::int64_t cycle_length);

  using DatasetStages::flat_map;
  IterDataset flat_map(std::function<std::vector<Element>(Element)> function) const;
  IterDataset unbatch() const;
  IterDataset bucket_by_length(const std::string& key, const std::vector<std::int64_t>& boundaries,
                               const std::vector<std::int64_t>& batch_sizes) const;
  IterDataset shuffle(std::int64_t window_size, std::optional<std::uint32_t> seed = {}) const;
  IterDataset limit(std::int64_t count) const;
  IterDataset cache() const;
  IterDataset prefetch(std::int64_t buffer_size) const;
  // `lengths` is like make_dict({{"tokens", 2048}}). `then` takes the packers' other parameters.
  IterDataset first_fit_pack(const Dict& lengths, std::int64_t bins, std::uint32_t seed = 0) const;
  IterDataset best_fit_pack(const Dict& lengths, std::int64_t bins, std::uint32_t seed = 0) const;
  IterDataset concat_then_split(const Dict& lengths) const;

 private:
  friend struct ApiAccess;
  IterDataset() = default;
};

extern template class DatasetStages<MapDataset>;
extern template class DatasetStages<IterDataset>;

// The JSON of Python's einkorn.dumps. Throws, and names the stage, if one cannot be saved.
std::string dumps(const Dataset& dataset);
std::string dumps(const Transform& transform);

class LoadOptions {
 public:
  // What a placeholder stands for.
  LoadOptions& bind(const std::string& name, const DataSource& source);
  LoadOptions& bind(const std::string& name, const Array& array);
  // Paths that begin with `from` begin with `to` instead.
  LoadOptions& move_paths(const std::string& from, const std::string& to);

 private:
  friend struct ApiAccess;
  std::map<std::string, Element> placeholders_;
  std::map<std::string, std::string> paths_;
};

// Errors give the place in the text. The first takes either kind of dataset.
IterDataset load_iter_dataset(std::string_view text, const LoadOptions& options = {});
MapDataset load_map_dataset(std::string_view text, const LoadOptions& options = {});
Transform load_transform(std::string_view text);

// All of a file, by its path or URL.
std::string read_file(const std::string& url);

}  // namespace einkorn
