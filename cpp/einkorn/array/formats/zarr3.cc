#include <fmt/core.h>

#include <algorithm>

#include "einkorn/array/formats/codec_settings.h"
#include "einkorn/array/formats/zarr3_codecs.h"
#include "einkorn/array/formats/zarr3_types.h"
#include "einkorn/array/formats/zarr_format.h"
#include "einkorn/base/error.h"
#include "einkorn/base/text.h"

namespace einkorn::arrays {
namespace {

constexpr std::string_view zarr3_members[] = {
    "zarr_format",         "node_type",  "shape",  "data_type",  "chunk_grid",
    "chunk_key_encoding",  "fill_value", "codecs", "attributes", "dimension_names",
    "storage_transformers"};

bool stores_big_endian(const Json& codecs) {
  return codecs.is_array() && std::ranges::any_of(codecs, [](const Json& codec) {
           const Json& configuration = member(codec, "configuration");
           return member(configuration, "endian") == "big" ||
                  stores_big_endian(member(configuration, "codecs"));
         });
}

// As a block holds it: only the field that is shown is in this machine's byte order.
std::string block_fill(const Json& document, const Record& record, const Field& shown) {
  std::string fill = parse_zarr3_fill(document["data_type"], member(document, "fill_value"));
  if (!stores_big_endian(document["codecs"])) return fill;
  for (auto [name, field] : record.fields) {
    field.record_size = record.size;
    field.big_endian = field.offset != shown.offset || field.dtype != shown.dtype;
    field.swap(reinterpret_cast<std::uint8_t*>(fill.data()), fill.size());
  }
  return fill;
}

Json* find_codec(Json& codecs, std::string_view name) {
  for (Json& codec : codecs) {
    if (codec == name) codec = {{"name", name}};
    if (member(codec, "name") == name) return &codec;
  }
  return nullptr;
}

// Adds the grid, and to the codecs what the chunk layout asks for.
void lay_out_zarr3(Json& document, const IndexDomain& domain, ChunkLayout layout) {
  Json& codecs = document["codecs"];
  if (codecs.is_null()) codecs = Json::array();
  if (!codecs.is_array()) refuse_json("codecs", codecs, "a list");
  Json* shard = find_codec(codecs, "sharding_indexed");
  const bool is_transposed = find_codec(codecs, "transpose") != nullptr;
  Json stated = Json::object();
  if (document.contains("chunk_grid")) {
    stated["write_chunk"]["shape"] =
        member(parse_extension(document["chunk_grid"], "chunk_grid").second, "chunk_shape");
  }
  if (shard != nullptr && !is_transposed) {
    stated["read_chunk"]["shape"] = member(member(*shard, "configuration"), "chunk_shape");
  }
  layout.merge(ChunkLayout::from_json(stated));
  const auto& read_sizes = layout.read_chunk.shape;
  // Each of the two shapes that is left open gets the default size, whatever the other one is.
  const bool has_grid = document.contains("chunk_grid");
  if (!has_grid && !layout.write_chunk.elements.value)
    layout.write_chunk.elements.value = Index{1} << 20;
  const bool may_shard =
      !has_grid || shard != nullptr || layout.read_chunk.elements.value ||
      std::ranges::any_of(read_sizes, [](const auto& size) { return size.value.has_value(); });
  const auto [write, read] = may_shard ? layout.choose_write_and_read_shapes(domain)
                                       : std::pair(layout.choose_chunk_shape(domain), Indices());
  document["chunk_grid"]["name"] = string_member(document["chunk_grid"], "name", "regular");
  document["chunk_grid"]["configuration"]["chunk_shape"] = write;
  if (shard != nullptr && !member(*shard, "configuration").is_object())
    (*shard)["configuration"] = Json::object();
  if (shard != nullptr) (*shard)["configuration"].emplace("chunk_shape", read);
  Json& innermost = shard != nullptr ? (*shard)["configuration"]["codecs"] : codecs;
  if (innermost.is_null()) innermost = Json::array();
  const std::optional<Indices>& order = layout.inner_order.value;
  if (order && !std::is_sorted(order->begin(), order->end()) && !is_transposed &&
      innermost.is_array() && find_codec(innermost, "transpose") == nullptr) {
    innermost.list().insert(innermost.list().begin(),
                            Json{{"name", "transpose"}, {"configuration", {{"order", *order}}}});
  }
  if (shard == nullptr && may_shard && read != write) {
    codecs = Json::array({{{"name", "sharding_indexed"},
                           {"configuration", {{"chunk_shape", read}, {"codecs", codecs}}}}});
  }
}

// Empty unless there is one for each dimension. Other tools may keep other things under the name.
std::vector<std::optional<Unit>> zarr3_units(const Json& document, std::size_t rank) {
  std::vector<std::optional<Unit>> units;
  const Json& stated = member(member(document, "attributes"), "dimension_units");
  if (!stated.is_array() || stated.size() != rank) return units;
  for (const Json& unit : stated) {
    const bool is_unit =
        unit.is_string() || unit.is_number() ||
        (unit.is_array() && unit.size() == 2 && unit[0].is_number() && unit[1].is_string());
    units.push_back(is_unit ? std::optional(Unit::from_json(unit)) : std::nullopt);
  }
  return units;
}

void require_understood(const Json& document) {
  as_integer(member(document, "zarr_format"), "zarr_format", 3, 3);
  if (member(document, "node_type") != "array") {
    refuse_json("node_type", member(document, "node_type"),
                R"("array" (open a group with open_group))");
  }
  for (const auto& [key, value] : document.items()) {
    // An extension is an object. A note such as a writer's name is not.
    if (std::count(std::begin(zarr3_members), std::end(zarr3_members), key) == 0 &&
        value.is_object() && member(value, "must_understand") != false) {
      throw UnsupportedError(fmt::format("the extension {} is not supported", quote(key)));
    }
  }
  if (const Json& transformers = member(document, "storage_transformers"); !transformers.empty()) {
    throw UnsupportedError(
        fmt::format("the storage transformers {} are not supported", dump_json(transformers)));
  }
}

class Zarr3Format final : public ZarrFormat {
 public:
  std::string_view name() const override { return "zarr3"; }
  std::string_view metadata_key() const override { return "zarr.json"; }
  std::vector<std::string_view> spec_members() const override {
    return {"metadata", "field", "open_as_void"};
  }

  Json describe(const Json& spec, const Schema& wanted) const override {
    const Json document = metadata_constraints(spec, "metadata", wanted, name());
    Json described = {{"codec", {{"driver", name()}}}};
    for (const Json& codec : member(document, "codecs")) {
      described["codec"]["codecs"].push_back(codec.is_string() ? Json{{"name", codec}} : codec);
    }
    std::optional<Field> field;
    if (document.contains("data_type"))
      field = parse_zarr3_type(document["data_type"]).choose(spec);
    const std::size_t inner_rank = field ? field->inner_shape.size() : 0;
    const auto rank = describe_zero_based(
        member(document, "shape"), member(document, "dimension_names"),
        member(member(member(document, "chunk_grid"), "configuration"), "chunk_shape"),
        schema_of_records(wanted, inner_rank), described);
    for (const auto& unit : zarr3_units(document, rank.value_or(0) + inner_rank)) {
      described["dimension_units"].push_back(unit ? unit->to_json() : Json());
    }
    if (!field) return described;
    if (field->dtype.is_number() && document["data_type"].is_string()) {
      described["fill_value"] = member(document, "fill_value");
    }
    describe_field(*field, described);
    return described;
  }

  Json create(const Json& /*existing*/, const Json& spec, const Schema& wanted) const override {
    Json document = metadata_constraints(spec, "metadata", wanted, name());
    if (!document.contains("data_type")) {
      if (!wanted.dtype) throw InvalidArgumentError("a new array needs a dtype");
      document["data_type"] = zarr3_data_type(*wanted.dtype);
    }
    const Record record = parse_zarr3_type(document["data_type"]);
    const Field field = record.choose(spec);
    const Schema schema = schema_of_records(wanted, field.inner_shape.size());
    const IndexDomain domain =
        zero_based_domain(member(document, "shape"), member(document, "dimension_names"), schema);
    document["shape"] = shape_of(domain);
    if (!document.contains("dimension_names") && count_labels(domain) > 0) {
      for (const Dim& dim : domain)
        document["dimension_names"].push_back(dim.label.empty() ? Json() : Json(dim.label));
    }
    if (document.contains("attributes")) require_object(document["attributes"], "attributes");
    if (schema.has_units()) {
      Json units = Json::array();
      for (const auto& unit : schema.units) units.push_back(unit ? Json(unit->text()) : Json());
      document["attributes"].emplace("dimension_units", units);
    }
    document.emplace("zarr_format", 3);
    document.emplace("node_type", "array");
    document.emplace("chunk_key_encoding", Json{{"name", "default"}});
    if (!document.contains("fill_value") && wanted.fill_value) {
      if (!record.is_plain()) {
        throw InvalidArgumentError("give the fill value of records in the metadata");
      }
      const bool is_bytes = field.dtype.kind == DataType::Kind::bytes;
      document["fill_value"] = is_bytes
                                   ? Json(to_base64(as_string(*wanted.fill_value, "fill_value")))
                                   : *wanted.fill_value;
    }
    const std::string fill =
        parse_zarr3_fill(document["data_type"], member(document, "fill_value"));
    document["fill_value"] = zarr3_fill_json(document["data_type"], fill);
    lay_out_zarr3(document, domain, schema.layout);
    // The codecs are those of the whole record, however it is shown.
    parse_zarr3_codecs(document["codecs"], record.choose({{"field", record.fields[0].first}}),
                       chunk_shape_of(document, shape_of(domain)), fill);
    return document;
  }

  StoredArray parse(const Json& stored, const Json& spec) const override {
    require_understood(stored);
    Json document = stored;
    const Record record = parse_zarr3_type(member(document, "data_type"));
    const Field field = record.choose(spec);
    const Indices shape = as_integers(member(document, "shape"), "shape", 0);
    StoredArray array;
    array.domain = resizable_domain(shape, member(document, "dimension_names"));
    array.value_shape = chunk_shape_of(document, shape);
    mend_codecs(document["codecs"]);
    const std::string fill = block_fill(document, record, field);
    Zarr3Chunks chunks = parse_zarr3_codecs(document["codecs"], field, array.value_shape, fill);
    array.block = std::move(chunks.block);
    array.codec = chunks.codec;
    if (chunks.make_sharding) array.sharding = chunks.make_sharding(shape);
    show_field(array, field, chunks.order, true);

    const auto [encoding, options] =
        parse_extension(member(document, "chunk_key_encoding"), "chunk_key_encoding");
    if (encoding != "default" && encoding != "v2") {
      throw UnsupportedError(
          fmt::format("the chunk key encoding {} is not supported", quote(encoding)));
    }
    const char* usual = encoding == "v2" ? "." : "/";
    const std::string separator = string_member(options, "separator", usual);
    if (separator != "." && separator != "/") refuse_json("separator", separator, R"("." or "/")");
    use_numbered_keys(array, shape.size(), encoding == "v2" ? "" : "c", separator[0]);

    array.schema.units = zarr3_units(document, array.domain.size());
    array.schema.codec = share_json({{"driver", name()}, {"codecs", document["codecs"]}});
    document["chunk_key_encoding"] = {{"name", encoding},
                                      {"configuration", {{"separator", separator}}}};
    array.spec_with_defaults = share_json({{"metadata", document}});
    if (separator == usual) document["chunk_key_encoding"].erase("configuration");
    for (const char* optional : {"attributes", "storage_transformers", "dimension_names"}) {
      if (member(document, optional).empty()) document.erase(optional);
    }
    Json members = {{"metadata", std::move(document)}};
    keep_field_choice(spec, members);
    array.spec = share_json(std::move(members));
    return array;
  }

  std::string_view group_key() const override { return metadata_key(); }

  NodeKind kind_of(const KvStore& node) const override {
    const Json document = node.read_json(metadata_key());
    if (document.is_null()) return NodeKind::nothing;
    return document["node_type"] == "group" ? NodeKind::group : NodeKind::array;
  }

  void create_group(const KvStore& folder, NodeKind found) const override {
    if (found != NodeKind::nothing) return;
    mark_group(folder,
               {{"zarr_format", 3}, {"node_type", "group"}, {"attributes", Json::object()}});
  }

  Json attributes(const KvStore& node) const override {
    const Json document = node.read_json(metadata_key());
    return document["attributes"].is_object() ? document["attributes"] : Json::object();
  }

  void change_attributes(const KvStore& node, const Json& set,
                         const std::vector<std::string>& removed) const override {
    node.update_json(metadata_key(), [&](Json& document) {
      if (document.is_null()) throw NotFoundError(node.describe("") + " has been deleted");
      apply_attributes(document["attributes"], set, removed);
    });
  }

 private:
  static Indices chunk_shape_of(const Json& document, const Indices& shape) {
    const auto [grid, options] = parse_extension(member(document, "chunk_grid"), "chunk_grid");
    if (grid != "regular")
      throw UnsupportedError(fmt::format("the chunk grid {} is not supported", quote(grid)));
    return stored_chunk_shape(member(options, "chunk_shape"), "chunk_shape", shape);
  }
};

const FormatRegistration zarr3_registration(new Zarr3Format, 0);

}  // namespace
}  // namespace einkorn::arrays
