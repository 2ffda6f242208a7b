#include "einkorn/checkpoint/orbax/orbax_writer.h"

#include <fmt/core.h>

#include <chrono>

#include "einkorn/array/core/format.h"
#include "einkorn/base/text.h"
#include "einkorn/base/threads.h"
#include "einkorn/checkpoint/division.h"
#include "einkorn/checkpoint/orbax/marks.h"
#include "einkorn/json/pointer.h"
#include "einkorn/store/waiting.h"

namespace einkorn::checkpoint::orbax {
namespace {

constexpr const char* handler_name =
    "orbax.checkpoint._src.handlers.pytree_checkpoint_handler.PyTreeCheckpointHandler";

void write_document(const KvStore& folder, const char* key, const Json& document) {
  folder.write_value(key, Buffer::copy_of(dump_json(document)), std::nullopt);
}

struct Target {
  std::string name;
  Json document;
  arrays::StoredArray array;
  std::optional<std::size_t> number;  // In the origin.
  arrays::NdArray scalar;
};

class TreeWriter {
 public:
  explicit TreeWriter(const Origin& origin) : origin_(origin) {}

  void add(const Json& node, const Json& keys, const std::string& name) {
    const std::string type = node.is_object() ? node["type"].text() : "";
    const Json& children = member(node, "children");
    if (children.empty()) return add_leaf(node, type, keys, name);
    for (std::size_t i = 0; i < children.size(); ++i) {
      const Json key = node.contains("keys") ? node["keys"][i] : Json(i);
      const std::string text = key.is_string() ? key.text() : dump_json(key);
      Json path = keys;
      path.push_back({{"key", text}, {"key_type", node.contains("keys") ? 2 : 1}});
      add(children[i], path, keys.empty() ? text : name + "." + text);
    }
  }

  void write(const KvStore& folder) const {
    const KvStore data = KvStore::open(
        {{"driver", "ocdbt"},
         {"base", folder.spec()},
         {"config", {{"max_inline_value_bytes", 1024}, {"max_decoded_node_bytes", 100'000'000}}}},
        folder.context);
    const auto transaction = std::make_shared<Transaction>();
    const KvStore small = data.with_transaction(transaction);
    std::vector<Region> regions;
    std::vector<std::pair<const Target*, Indices>> cells;
    for (const Target& target : targets_) {
      write_document(small.subfolder(target.name), ".zarray", target.document);
      const Grid grid{box_of_shape(arrays::shape_of(target.array.domain)),
                      target.array.block.shape};
      if (!target.number) write_chunk(small, target, {}, {{}, target.scalar});
      if (!target.number) continue;
      grid.for_each_cell(grid.whole, [&](const Indices& cell) {
        regions.push_back({*target.number, grid.cell_box(cell)});
        cells.emplace_back(&target, cell);
      });
    }
    origin_.read(regions, [&](std::size_t first, const std::vector<arrays::NdArray>& some) {
      awaiting_for(some.size(), std::max(8, core_count()), [&](std::size_t i) {
        write_chunk(data, *cells[first + i].first, cells[first + i].second,
                    {regions[first + i].box, some[i]});
      });
    });
    transaction->commit().get();
    if (strings_) write_document(folder, strings_key, *strings_);
    if (!keys_.empty()) write_document(folder, array_metadata_key, {{"array_metadatas", keys_}});
    if (!shardings_.empty()) write_document(folder, "_sharding", shardings_);
    write_document(folder, tree_metadata_key,
                   {{"tree_metadata", leaves_},
                    {"use_ocdbt", true},
                    {"use_zarr3", false},
                    {"store_array_data_equal_to_fill_value", true},
                    {"custom_metadata", nullptr}});
  }

 private:
  static void write_chunk(const KvStore& data, const Target& target, const Indices& cell,
                          const Block& elements) {
    const arrays::BlockLayout& layout = target.array.block;
    const Buffer block =
        elements.memory.shape == layout.shape ? elements.memory.buffer : layout.filled();
    if (elements.memory.shape != layout.shape)
      elements.copy_to(dense_block(elements.box, layout.shape, layout.dtype, block));
    data.subfolder(target.name)
        .write_value(target.array.key_of(cell),
                     target.array.codec->encode(block, elements.memory.shape), std::nullopt);
  }

  void add_leaf(const Json& node, const std::string& type, const Json& keys,
                const std::string& name) {
    if (!names_.insert(name).second) {
      throw InvalidArgumentError(
          fmt::format("two leaves would have the name {}", quote(name, 400)));
    }
    const std::map<std::string, std::string> empty = {
        {"dict", "Dict"}, {"class", "None"}, {"list", "List"}, {"tuple", "Tuple"}};
    std::string kind = "scalar";
    if (node.is_null() || empty.contains(type)) {
      kind = node.is_null() ? "None" : empty.at(type);
    } else if (node.is_string()) {
      kind = "string";
      JsonPointer("/" + name).assign(strings_, node);
    } else if (type == "array") {
      kind = add_array(node, name);
    } else {
      const DType dtype =
          type == "float" ? DType::float64 : (node.is_boolean() ? DType::boolean : DType::int64);
      const auto scalar = arrays::NdArray::from_json(arrays::DataType::of(dtype),
                                                     type == "float" ? node["value"] : node);
      add_target(name, scalar.dtype, {}).scalar = scalar;
    }
    // Orbax reads only the entry, but tells entries apart by such names.
    std::string path = "(";
    for (const Json& key : keys) path += fmt::format("{}, ", dump_json(key["key"]));
    leaves_[path + ")"] = {
        {"key_metadata", keys},
        {"value_metadata",
         {{"value_type", kind}, {"skip_deserialize", node.is_null() || empty.contains(type)}}}};
  }

  std::string add_array(const Json& node, const std::string& name) {
    const std::size_t number = node["number"].get<std::uint64_t>();
    const ArrayLeaf& leaf = origin_.reader->leaves().arrays.at(number);
    Target& target = add_target(
        name, arrays::DataType::named(string_member(node, "dtype", leaf.dtype.name)), leaf.shape);
    target.number = number;
    if (!node.contains("key")) return "np.ndarray";
    // Only a JAX array can be a key, and one of those needs a sharding to come back without a
    // target.
    keys_.push_back({{"array_metadata",
                      {{"param_name", name},
                       {"write_shape", target.array.block.shape},
                       {"chunk_shape", target.array.block.shape},
                       {"ext_metadata", {{"random_key_impl", node["key"]["impl"]}}}}}});
    std::string coded = to_base64(name);
    std::ranges::replace(coded, '+', '-');
    std::ranges::replace(coded, '/', '_');
    shardings_[coded] =
        dump_json({{"sharding_type", "SingleDeviceSharding"}, {"device_str", "cpu:0"}});
    return "jax.Array";
  }

  Target& add_target(const std::string& name, const arrays::DataType& dtype, const Indices& shape) {
    const arrays::ArrayFormat& format = *arrays::find_format("zarr");
    const Indices chunks =
        choose_pieces(shape, dtype.size, {{box_of_shape(shape), {}}})[0].chunks.cell_shape;
    arrays::Schema schema;
    schema.dtype = dtype;
    const Json wanted = {
        {"shape", shape}, {"chunks", chunks}, {"compressor", {{"id", "zstd"}, {"level", 1}}}};
    Json document = format.create(nullptr, {{"metadata", wanted}}, schema);
    arrays::StoredArray array = format.parse(document, Json::object());
    return targets_.emplace_back(
        Target{name, std::move(document), std::move(array), std::nullopt, {}});
  }

  const Origin& origin_;
  std::set<std::string> names_;
  std::vector<Target> targets_;
  Json leaves_ = Json::object();
  std::optional<Json> strings_;
  Json keys_ = Json::array();
  Json shardings_ = Json::object();
};

std::int64_t nanoseconds_now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

void write_orbax(const KvStore& folder, const Json& tree, const Origin& origin,
                 const Json& metadata) {
  if (holds_checkpoint(folder)) {
    throw AlreadyExistsError(
        fmt::format("there is a checkpoint at {} already, and one of Orbax's format replaces none",
                    folder.describe("")));
  }
  TreeWriter writer(origin);
  writer.add(tree, Json::array(), "");
  Json step = {{"item_handlers", handler_name},         {"metrics", Json::object()},
               {"performance_metrics", Json::object()}, {"init_timestamp_nsecs", nanoseconds_now()},
               {"commit_timestamp_nsecs", nullptr},     {"custom_metadata", metadata}};
  write_document(folder, step_metadata_key, step);
  writer.write(folder);
  step["commit_timestamp_nsecs"] = nanoseconds_now();
  write_document(folder, step_metadata_key, step);
  folder.write_value(success_key, Buffer::copy_of("The save has finished.\n"), std::nullopt);
}

}  // namespace einkorn::checkpoint::orbax
