#include "einkorn/checkpoint/orbax/orbax_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "einkorn/base/threads.h"
#include "einkorn/checkpoint/orbax/marks.h"
#include "einkorn/checkpoint/orbax/tree_metadata.h"
#include "einkorn/checkpoint/orbax/zarr_leaves.h"
#include "einkorn/json/pointer.h"
#include "einkorn/kvstore/metadata_edit.h"
#include "einkorn/store/waiting.h"

namespace einkorn::checkpoint::orbax {
namespace {

// A plain value or a container, as structure.py writes them.
Json node_of_json(const Json& value) {
  if (value.is_number_float()) return {{"type", "float"}, {"value", dump_json(value)}};
  if (!value.is_array() && !value.is_object()) return value;
  Json keys = value.is_object() ? Json::array() : Json();
  Json children = Json::array();
  if (value.is_object()) {
    for (const auto& item : value.items()) keys.push_back(item.first);
  }
  for (const Json& child : value) children.push_back(node_of_json(child));
  return loose_node(std::move(keys), std::move(children));
}

Json node_of_scalar(const arrays::NdArray& element) {
  const DType type = element.dtype.number;
  if (type == DType::boolean || is_integer(type) || is_small_integer(type))
    return element.to_json();
  const arrays::NdArray wide = element.copy_as(arrays::DataType::of(DType::complex128));
  const auto* parts = reinterpret_cast<const double*>(wide.data());
  if (!element.dtype.is_complex()) return node_of_json(parts[0]);
  return {{"type", "complex"}, {"value", fmt::format("{}{:+}j", parts[0], parts[1])}};
}

Json foreign_node(const std::string& why) { return {{"type", "foreign"}, {"why", why}}; }

// The only child of a dict, under which Orbax puts a lone array.
Json unwrapped(Json node) {
  return member(node, "type") == "dict" && node["children"].size() == 1 ? node["children"][0]
                                                                        : node;
}

Json key_notes(const std::string& implementation, std::size_t rank) {
  const std::map<std::string, std::string> tags = {{"threefry2x32", "fry"}, {"unsafe_rbg", "urbg"}};
  const auto tag = tags.find(implementation);
  return {{"impl", implementation},
          {"dtype", fmt::format("key<{}>", tag != tags.end() ? tag->second : implementation)},
          {"rank", rank - 1}};
}

// The files of a data iterator's item.
struct IteratorFiles {
  KvStore folder;
  std::vector<std::string> names;
};

std::string text_at(const KvStore& folder, const std::string& key) {
  const ObjectPtr file = folder.open_value(key);
  if (!file) throw NotFoundError(fmt::format("{} is missing", folder.describe(key)));
  const Buffer text = arrays::read_document(*file, folder.describe(key));
  arrays::parse_stored_json(text, folder.describe(key));
  return std::string(text.view());
}

struct Contents {
  Leaves leaves;
  std::vector<ZarrLeaf> arrays;
  std::vector<IteratorFiles> iterators;
};

// One item that has a _METADATA.
class TreeItem {
 public:
  TreeItem(const KvStore& folder, Json document, Contents& contents)
      : folder_(folder), document_(std::move(document)), contents_(contents) {}

  Json read(const std::string& root) {
    std::vector<TreeLeaf> stored;
    KvStore data = folder_;
    bool is_zarr3 = false;
    bool may_lack_chunks = false;
    try {
      parse_tree(document_, root, [&](const TreeLeaf& leaf) {
        if (is_zarr(leaf)) stored.push_back(leaf);
        return nullptr;
      });
      is_zarr3 = bool_member(document_, "use_zarr3", false);
      may_lack_chunks = !bool_member(document_, "store_array_data_equal_to_fill_value", false);
      if (bool_member(document_, "use_ocdbt",
                      !document_.contains("use_ocdbt") && folder_.open_value("manifest.ocdbt"))) {
        data = KvStore::open({{"driver", "ocdbt"}, {"base", folder_.spec()}}, folder_.context);
        // One version, so that the manifest is read once.
        data.store = committed_view({data.store, ""});
      }
      opened_.resize(stored.size());
      awaiting_for(stored.size(), data.store->is_remote() ? 32 : core_count(), [&](std::size_t i) {
        const bool is_checked = data.store->is_local() && !stored[i].name.empty();
        opened_[i] = ZarrLeaf::open(
            is_checked ? data.member_folder(stored[i].name) : data.subfolder(stored[i].name),
            stored[i].leaf, is_zarr3, may_lack_chunks);
        opened_[i].is_in_ocdbt = data.store != folder_.store;
      });
      read_scalars(stored);
      read_key_kinds();
      return parse_tree(document_, root, [&](const TreeLeaf& leaf) { return node_of(leaf); });
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::invalid_argument && error.kind() != ErrorKind::limit_exceeded)
        throw;
      throw_error(
          error.kind() == ErrorKind::invalid_argument ? ErrorKind::corrupt_data : error.kind(),
          fmt::format("cannot read {}: {}", folder_.describe(tree_metadata_key), error.what()));
    }
  }

 private:
  static bool is_zarr(const TreeLeaf& leaf) {
    return leaf.type == "jax.Array" || leaf.type == "np.ndarray" || leaf.type == "scalar";
  }

  void read_scalars(const std::vector<TreeLeaf>& stored) {
    std::vector<Region> regions;
    std::vector<arrays::NdArray> results;
    for (std::size_t i = 0; i < stored.size(); ++i) {
      const ArrayLeaf& array = opened_[i].description;
      if (stored[i].type != "scalar" || !array.shape.empty() || !array.dtype.is_number()) continue;
      regions.push_back({i, {}});
      results.push_back(arrays::NdArray::allocate(array.dtype, {}));
    }
    read_leaves(opened_, regions, results);
    for (std::size_t i = 0; i < regions.size(); ++i)
      scalars_[regions[i].array] = node_of_scalar(results[i]);
  }

  void read_key_kinds() {
    const auto has_words = [](const ZarrLeaf& leaf) {
      return leaf.description.dtype.name == "uint32";
    };
    if (std::ranges::none_of(opened_, has_words)) return;
    const Json document = folder_.read_json(array_metadata_key);
    for (const Json& entry : member(document, "array_metadatas")) {
      const Json& array = member(entry, "array_metadata");
      const Json& kind = member(member(array, "ext_metadata"), "random_key_impl");
      if (kind.is_string()) key_kinds_[string_member(array, "param_name", "")] = kind.text();
    }
  }

  Json node_of(const TreeLeaf& leaf) {
    if (leaf.type == "string") return string_at(leaf);
    if (!is_zarr(leaf))
      return foreign_node(fmt::format("Orbax stored it as a {}, which only its own handler reads",
                                      quote(leaf.type)));
    const std::size_t number = next_++;
    if (scalars_.contains(number)) return scalars_[number];
    Json node = {{"type", "array"},
                 {"number", contents_.arrays.size()},
                 {"origin", leaf.type == "jax.Array" ? "jax" : "numpy"}};
    const ArrayLeaf& array = contents_.arrays.emplace_back(std::move(opened_[number])).description;
    if (key_kinds_.contains(leaf.name) && !array.shape.empty())
      node["key"] = key_notes(key_kinds_[leaf.name], array.shape.size());
    return node;
  }

  Json string_at(const TreeLeaf& leaf) {
    if (strings_.is_null()) strings_ = parse_json(text_at(folder_, strings_key));
    const Json* text = JsonPointer("/" + leaf.name).find(strings_);
    if (text != nullptr && text->is_string()) return *text;
    throw CorruptDataError(
        fmt::format("cannot restore {}: {} lacks it", leaf.leaf, folder_.describe(strings_key)));
  }

  const KvStore& folder_;
  Json document_;
  Contents& contents_;
  std::vector<ZarrLeaf> opened_;
  std::size_t next_ = 0;
  std::map<std::size_t, Json> scalars_;
  std::map<std::string, std::string> key_kinds_;
  Json strings_;
};

Json read_iterator(const KvStore& folder, const std::string& handler, Contents& contents) {
  IteratorFiles files{folder, folder.list_prefix("", Listing::shallow)};
  const auto first = std::ranges::find_if(
      files.names, [](const std::string& name) { return name.starts_with("process_"); });
  int hosts = 0;
  if (first != files.names.end() && first->find("-of-") != std::string::npos) {
    std::from_chars(first->data() + first->find("-of-") + 4, first->data() + first->size(), hosts);
  }
  if (hosts < 1 || hosts > 1 << 20) {
    return foreign_node(fmt::format("Orbax stored it by {}, which must restore it too",
                                    handler.empty() ? "another handler" : quote(handler, 200)));
  }
  contents.leaves.hosts = hosts;
  contents.iterators.push_back(std::move(files));
  return {{"type", "iterator"}, {"number", contents.iterators.size() - 1}};
}

// `name` is empty for a lone item, and `handler` if it is not known.
Json read_item(const KvStore& folder, const std::string& name, const std::string& root,
               const std::string& handler, Contents& contents) {
  if (Json document = folder.read_json(tree_metadata_key); !document.is_null()) {
    Json tree = TreeItem(folder, std::move(document), contents).read(root);
    return handler.ends_with(".ArrayCheckpointHandler") ? unwrapped(std::move(tree)) : tree;
  }
  if (handler.ends_with(".JaxRandomKeyCheckpointHandler")) {
    Json key = read_item(folder.subfolder("jax_random_key"), "", root,
                         "orbax.ArrayCheckpointHandler", contents);
    if (member(folder.read_json("jax_random_key_metadata/metadata"), "typed") != true ||
        !key.contains("number"))
      return key;
    // Only the number of its words is stored.
    const Indices& shape = contents.arrays.back().description.shape;
    if (!shape.empty())
      key["key"] = key_notes(shape.back() == 2 ? "threefry2x32" : "rbg", shape.size());
    return key;
  }
  for (const char* ending : {".PyTreeCheckpointHandler", ".StandardCheckpointHandler",
                             ".ArrayCheckpointHandler", ".PyTreeHandler"}) {
    if (handler.ends_with(ending))
      throw NotFoundError(fmt::format("{} is missing", folder.describe(tree_metadata_key)));
  }
  if (handler.empty() || handler.find(".Json") != std::string::npos) {
    for (const std::string& key : {std::string("metadata"), std::string("data.json"), name}) {
      if (!key.empty() && folder.open_value(key))
        return node_of_json(parse_json(text_at(folder, key)));
    }
  }
  return read_iterator(folder, handler, contents);
}

Json read_step(const KvStore& folder, Contents& contents) {
  const Json step = folder.read_json(step_metadata_key);
  const auto text_of = [](const Json& value) {
    return value.is_string() ? value.text() : std::string();
  };
  if (const Json& custom = member(step, "custom_metadata"); custom.is_object()) {
    for (const auto& [name, value] : custom.items())
      contents.leaves.metadata[name] = value.is_string() ? value.text() : dump_json(value);
  }
  Json handlers = member(step, "item_handlers");
  if (handlers.is_string() || folder.find_first({tree_metadata_key, "metadata"})) {
    return read_item(folder, "", "tree", text_of(handlers), contents);
  }
  if (!handlers.is_object()) {
    handlers = Json::object();
    for (const std::string& name : folder.list_prefix("", Listing::shallow)) {
      if (name.ends_with('/')) handlers[name.substr(0, name.size() - 1)] = nullptr;
    }
    if (handlers.empty()) return read_iterator(folder, "", contents);
  }
  const auto item = [&](const std::string& name, const std::string& root) {
    return read_item(folder.member_folder(name), name, root, text_of(handlers[name]), contents);
  };
  if (handlers.contains("default")) return item("default", "tree");
  Json keys = Json::array();
  Json children = Json::array();
  for (const auto& entry : handlers.items()) {
    keys.push_back(entry.first);
    children.push_back(item(entry.first, fmt::format("tree['{}']", entry.first)));
  }
  return loose_node(std::move(keys), std::move(children));
}

class OrbaxReader final : public Reader {
 public:
  explicit OrbaxReader(Contents contents)
      : Reader(std::move(contents.leaves)),
        arrays_(std::move(contents.arrays)),
        iterators_(std::move(contents.iterators)) {}

  std::vector<Json> read_states(const std::vector<int>& hosts) const override {
    std::vector<Json> states(hosts.size(), Json::object());
    awaiting_for(hosts.size(), 32, [&](std::size_t i) {
      for (std::size_t number = 0; number < iterators_.size(); ++number) {
        states[i][std::to_string(number)] = read_state(iterators_[number], hosts[i]);
      }
    });
    return states;
  }

 private:
  // As iterators.py takes it.
  Json read_state(const IteratorFiles& files, int host) const {
    constexpr std::string_view input_prefix = "shard_state_";
    Json state = {
        {"json", text_at(files.folder, fmt::format("process_{}-of-{}.json", host, leaves().hosts))},
        {"may_be_bytes", true},
        {"shard", Json::array({host, leaves().hosts})}};
    Json inputs;
    for (const std::string& name : files.names) {
      if (!name.starts_with(input_prefix) || !name.ends_with(".json")) continue;
      if (inputs.is_null()) inputs = Json::object();
      // The files do not say which host had which input, so host 0 answers for all.
      if (host != 0) break;
      inputs[name.substr(input_prefix.size(), name.size() - input_prefix.size() - 5)] =
          parse_json(text_at(files.folder, name));
    }
    if (!inputs.is_null()) state["inputs"] = dump_json(inputs);
    return state;
  }

  void fill(const std::vector<Region>& regions,
            const std::vector<arrays::NdArray>& results) const override {
    read_leaves(arrays_, regions, results);
  }

  std::vector<ZarrLeaf> arrays_;
  std::vector<IteratorFiles> iterators_;
};

const RegisteredFormat orbax_format(format_name, open_orbax);

}  // namespace

ReaderPtr open_orbax(const KvStore& place) {
  const KvStore folder = place.subfolder("");
  if (find_state(folder) != State::finished) return nullptr;
  Contents contents;
  contents.leaves.tree = read_step(folder, contents);
  for (const ZarrLeaf& array : contents.arrays) contents.leaves.arrays.push_back(array.description);
  return std::make_shared<OrbaxReader>(std::move(contents));
}

}  // namespace einkorn::checkpoint::orbax
