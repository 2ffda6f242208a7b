#include "einkorn/api/access.h"
#include "einkorn/pipeline/core/step.h"
#include "einkorn/pipeline/core/user_op.h"
#include "einkorn/pipeline/map/lengths.h"

namespace einkorn {
namespace {

// It may do anything, such as read a file, so it does not run on the compute pool.
class FunctionOp final : public UserOp {
 public:
  using Body = std::function<void(Element&, OpContext&)>;
  FunctionOp(Role role, Body body) : role_(role), body_(std::move(body)) {
    identify(std::string(role_name(role)) + "(a C++ function)", std::nullopt);
  }

  Role role() const override { return role_; }
  Needs needs() const override { return Needs::blocking; }

 private:
  void run(Element& element, OpContext& context) const override { body_(element, context); }

  Role role_;
  Body body_;
};

Transform function_transform(Role role, FunctionOp::Body body) {
  return std::make_shared<FunctionOp>(role, std::move(body));
}

Transform flat_map_transform(std::function<std::vector<Element>(Element)> function) {
  return function_transform(Role::flat_map,
                            [function = std::move(function)](Element& x, OpContext&) {
                              x = List{function(std::move(x))};
                            });
}

Element seed_value(std::optional<std::uint64_t> seed) {
  if (!seed || std::in_range<std::int64_t>(*seed)) return make_value(seed);
  return make_string(std::to_string(*seed));
}

template <typename Kind>
Kind add_stage(const NodePtr& parent, std::string_view stage, Dict parameters) {
  const StageDefinition& definition = stage_named(stage, std::is_same_v<Kind, IterDataset>);
  return ApiAccess::dataset<Kind>(make_node(definition, std::move(parameters), parent));
}

template <typename Kind>
Kind join(std::string_view stage, const std::vector<Kind>& datasets, Dict parameters) {
  List parts;
  for (const Kind& dataset : datasets) parts.values.push_back(dataset_argument(dataset));
  set_field(parameters, "datasets", std::move(parts));
  return add_stage<Kind>(nullptr, stage, std::move(parameters));
}

Dict transform_parameter(const Transform& transform) {
  return make_dict({{"transform", op_argument(transform)}});
}

}  // namespace

template <typename Self>
Self DatasetStages<Self>::then(const std::string& stage, Dict parameters) const {
  return add_stage<Self>(node_, stage, std::move(parameters));
}

template <typename Self>
Self DatasetStages<Self>::map(const Transform& transform) const {
  return then("map", transform_parameter(transform));
}

template <typename Self>
Self DatasetStages<Self>::map(std::function<Element(Element)> function) const {
  return map(function_transform(
      Role::map,
      [function = std::move(function)](Element& x, OpContext&) { x = function(std::move(x)); }));
}

template <typename Self>
Self DatasetStages<Self>::map_with_index(
    std::function<Element(std::int64_t, Element)> function) const {
  const auto body = [function = std::move(function)](Element& x, OpContext& context) {
    x = function(static_cast<std::int64_t>(static_cast<StepContext&>(context).index()),
                 std::move(x));
  };
  return apply({function_transform(Role::map_with_index, body)});
}

template <typename Self>
Self DatasetStages<Self>::random_map(const Transform& transform,
                                     std::optional<std::uint64_t> seed) const {
  return then("random_map",
              make_dict({{"transform", op_argument(transform)}, {"seed", seed_value(seed)}}));
}

template <typename Self>
Self DatasetStages<Self>::random_map(std::function<Element(Element, Random&)> function,
                                     std::optional<std::uint64_t> seed) const {
  const auto body = [function = std::move(function)](Element& x, OpContext& context) {
    x = function(std::move(x), context.random(0));
  };
  return random_map(function_transform(Role::random_map, body), seed);
}

template <typename Self>
Self DatasetStages<Self>::filter(const Transform& transform) const {
  return then("filter", transform_parameter(transform));
}

template <typename Self>
Self DatasetStages<Self>::filter(std::function<bool(Element)> function) const {
  const auto body = [function = std::move(function)](Element& x, OpContext& context) {
    if (!function(x)) context.drop();
  };
  return filter(function_transform(Role::filter, body));
}

template <typename Self>
Self DatasetStages<Self>::flat_map(const Transform& transform) const {
  return then("flat_map", transform_parameter(transform));
}

template <typename Self>
Self DatasetStages<Self>::apply(const std::vector<Transform>& transforms) const {
  Self result = ApiAccess::dataset<Self>(node_);
  for (const Transform& transform : transforms) {
    Dict parameters = transform_parameter(transform);
    result = result.then(std::string(role_name(transform.op()->role())), std::move(parameters));
  }
  return result;
}

template <typename Self>
Self DatasetStages<Self>::ignore_errors() const {
  return then("ignore_errors");
}

template <typename Self>
Self DatasetStages<Self>::batch(std::int64_t batch_size, bool drop_remainder) const {
  return then("batch", make_dict({{"batch_size", batch_size}, {"drop_remainder", drop_remainder}}));
}

template <typename Self>
Self DatasetStages<Self>::seed(std::uint64_t seed) const {
  return then("seed", make_dict({{"seed", seed_value(seed)}}));
}

template <typename Self>
Self DatasetStages<Self>::shard(const ShardOptions& options) const {
  if (node_->arguments.find("shards") != nullptr && !options.drop_remainder) {
    Dict parameters = node_->arguments;
    parameters.at("shards").get<List>()->values.push_back(
        make_value(std::vector{options.shard_index, options.shard_count}));
    return add_stage<Self>(nullptr, node_->definition->name, std::move(parameters));
  }
  return then("shard", make_dict({{"shard_index", options.shard_index},
                                  {"shard_count", options.shard_count},
                                  {"drop_remainder", options.drop_remainder}}));
}

template <typename Self>
Self DatasetStages<Self>::repeat(std::optional<std::int64_t> num_epochs) const {
  return then("repeat", make_dict({{"num_epochs", num_epochs}}));
}

template class DatasetStages<MapDataset>;
template class DatasetStages<IterDataset>;

MapDataset MapDataset::source(const DataSource& source) {
  return add_stage<MapDataset>(nullptr, "source",
                               make_dict({{"source", ApiAccess::argument(source)}}));
}

MapDataset MapDataset::range(std::int64_t start, std::int64_t stop, std::int64_t step) {
  return add_stage<MapDataset>(nullptr, "range",
                               make_dict({{"start", start}, {"stop", stop}, {"step", step}}));
}

MapDataset MapDataset::patches(const std::vector<std::pair<std::string, Array>>& arrays,
                               const PatchOptions& options) {
  Dict axes = make_dict({});
  for (const auto& [name, sampled] : options.axes) set_field(axes, name, make_value(sampled));
  return add_stage<MapDataset>(nullptr, "patches",
                               make_dict({{"arrays", arguments_by_name(arrays)},
                                          {"axes", axes},
                                          {"shape", options.shape},
                                          {"count", options.count},
                                          {"seed", options.seed},
                                          {"cache_bytes", options.cache_bytes}}));
}

MapDataset MapDataset::mix(const std::vector<MapDataset>& datasets,
                           const std::vector<double>& weights) {
  return join("mix", datasets, make_dict({{"weights", weights}}));
}

MapDataset MapDataset::mix_in_phases(
    const std::map<std::string, MapDataset>& datasets,
    const std::map<std::int64_t, std::map<std::string, double>>& phases) {
  std::vector<std::string> names;
  std::vector<MapDataset> parts;
  for (const auto& [name, dataset] : datasets) {
    names.push_back(name);
    parts.push_back(dataset);
  }
  Dict all = make_dict({});
  for (const auto& [start, weights] : phases) {
    Dict phase = make_dict({});
    for (const auto& [name, weight] : weights) set_field(phase, name, weight);
    set_field(all, std::to_string(start), std::move(phase));
  }
  return join("mix_in_phases", parts, make_dict({{"names", names}, {"phases", all}}));
}

MapDataset MapDataset::concatenate(const std::vector<MapDataset>& datasets) {
  return join("concatenate", datasets, {});
}

MapDataset MapDataset::zip(const std::vector<MapDataset>& datasets) {
  return join("zip", datasets, {});
}

std::int64_t MapDataset::size() const { return node_->built.map->size(); }

Element MapDataset::operator[](std::int64_t index) const {
  return read_element(*node_->built.map, index);
}

MapDataset MapDataset::flat_map(std::function<std::vector<Element>(Element)> function,
                                std::int64_t max_fan_out) const {
  Dict parameters = transform_parameter(flat_map_transform(std::move(function)));
  set_field(parameters, "max_fan_out", max_fan_out);
  return then("flat_map", std::move(parameters));
}

MapDataset MapDataset::shuffle(std::optional<std::uint32_t> seed) const {
  return then("shuffle", make_dict({{"seed", seed}}));
}

MapDataset MapDataset::block_shuffle(std::optional<std::uint32_t> seed, std::int64_t window,
                                     std::optional<std::int64_t> block_size) const {
  return then("block_shuffle",
              make_dict({{"seed", seed}, {"window", window}, {"block_size", block_size}}));
}

MapDataset MapDataset::slice(std::optional<std::int64_t> start, std::optional<std::int64_t> stop,
                             std::int64_t step) const {
  return then("slice", make_dict({{"start", start}, {"stop", stop}, {"step", step}}));
}

MapDataset MapDataset::gather(const std::vector<std::int64_t>& indices) const {
  return then("gather", make_dict({{"indices", indices}}));
}

std::vector<MapDataset> MapDataset::split(const std::vector<double>& fractions,
                                          std::uint32_t seed) const {
  std::vector<MapDataset> parts;
  while (parts.size() < std::max<std::size_t>(fractions.size(), 1)) {
    parts.push_back(then(
        "split", make_dict({{"fractions", fractions}, {"part", parts.size()}, {"seed", seed}})));
  }
  return parts;
}

MapDataset MapDataset::pack(std::int64_t length, const PackOptions& options) const {
  return then("pack", make_dict({{"length", length},
                                 {"key", options.keys},
                                 {"overlap", options.overlap},
                                 {"whole", options.whole},
                                 {"too_long", options.too_long},
                                 {"drop_remainder", options.drop_remainder}}));
}

MapDataset MapDataset::with_lengths(const DataSource& lengths) const {
  return then("with_lengths", make_dict({{"source", ApiAccess::argument(lengths)}}));
}

Tensor MapDataset::measure_lengths(const std::string& key) const {
  return einkorn::measure_lengths(node_->built.map, key);
}

IterDataset MapDataset::to_iter_dataset(const ReadOptions& options) const {
  return add_stage<IterDataset>(node_, "to_iter_dataset",
                                make_dict({{"num_threads", options.threads},
                                           {"prefetch_buffer_size", options.buffer_size},
                                           {"prefetch_buffer_bytes", options.buffer_bytes}}));
}

IterDataset IterDataset::tfrecord(const std::vector<std::string>& paths) {
  return add_stage<IterDataset>(nullptr, "tfrecord", make_dict({{"paths", paths}}));
}

IterDataset IterDataset::json_lines(const std::vector<std::string>& paths,
                                    const std::optional<std::vector<std::string>>& columns) {
  return add_stage<IterDataset>(nullptr, "json_lines",
                                make_dict({{"paths", paths}, {"columns", columns}}));
}

IterDataset IterDataset::web_dataset(const std::vector<std::string>& paths,
                                     std::optional<std::uint32_t> shuffle_seed) {
  return add_stage<IterDataset>(nullptr, "webdataset",
                                make_dict({{"paths", paths}, {"shuffle_seed", shuffle_seed}}));
}

IterDataset IterDataset::mix(const std::vector<IterDataset>& datasets,
                             const std::vector<double>& weights) {
  return join("mix", datasets, make_dict({{"weights", weights}}));
}

IterDataset IterDataset::zip(const std::vector<IterDataset>& datasets, bool strict) {
  return join("zip", datasets, make_dict({{"strict", strict}}));
}

IterDataset IterDataset::interleave(const std::vector<IterDataset>& datasets,
                                    std::int64_t cycle_length) {
  return join("interleave", datasets, make_dict({{"cycle_length", cycle_length}}));
}

IterDataset IterDataset::flat_map(std::function<std::vector<Element>(Element)> function) const {
  return flat_map(flat_map_transform(std::move(function)));
}

IterDataset IterDataset::bucket_by_length(const std::string& key,
                                          const std::vector<std::int64_t>& boundaries,
                                          const std::vector<std::int64_t>& batch_sizes) const {
  return then("bucket_by_length",
              make_dict({{"key", key}, {"boundaries", boundaries}, {"batch_sizes", batch_sizes}}));
}

IterDataset IterDataset::unbatch() const { return then("unbatch"); }

IterDataset IterDataset::shuffle(std::int64_t window_size,
                                 std::optional<std::uint32_t> seed) const {
  return then("window_shuffle", make_dict({{"window_size", window_size}, {"seed", seed}}));
}

IterDataset IterDataset::limit(std::int64_t count) const {
  return then("limit", make_dict({{"count", count}}));
}

IterDataset IterDataset::cache() const { return then("cache"); }

IterDataset IterDataset::prefetch(std::int64_t buffer_size) const {
  return then("prefetch", make_dict({{"prefetch_buffer_size", buffer_size}}));
}

IterDataset IterDataset::first_fit_pack(const Dict& lengths, std::int64_t bins,
                                        std::uint32_t seed) const {
  return then("first_fit_pack",
              make_dict({{"length_struct", lengths}, {"num_packing_bins", bins}, {"seed", seed}}));
}

IterDataset IterDataset::best_fit_pack(const Dict& lengths, std::int64_t bins,
                                       std::uint32_t seed) const {
  return then("best_fit_pack",
              make_dict({{"length_struct", lengths}, {"num_packing_bins", bins}, {"seed", seed}}));
}

IterDataset IterDataset::concat_then_split(const Dict& lengths) const {
  return then("concat_then_split", make_dict({{"length_struct", lengths}}));
}

}  // namespace einkorn
