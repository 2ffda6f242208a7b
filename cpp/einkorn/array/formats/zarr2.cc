#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "einkorn/array/formats/codec_settings.h"
#include "einkorn/array/formats/records.h"
#include "einkorn/array/formats/zarr_format.h"
#include "einkorn/base/error.h"
#include "einkorn/base/text.h"

namespace einkorn::arrays {
namespace {

constexpr std::string_view zarr2_attributes_key = ".zattrs";
constexpr const char* xarray_dimensions = "_ARRAY_DIMENSIONS";

Record parse_zarr2_type(const Json& dtype) {
  if (!dtype.is_array()) return Record::plain(NumpyType::parse(as_string(dtype, "dtype")));
  Record record;
  for (const Json& entry : dtype) {
    if (!entry.is_array() || entry.size() < 2 || entry.size() > 3) {
      refuse_json("a field", entry, "a name, a type and perhaps a shape");
    }
    record.append(as_string(entry[0], "a field's name"), parse_zarr2_type(entry[1]),
                  entry.size() == 3 ? as_integers(entry[2], "a field's shape", 1) : Indices());
  }
  return record;
}

Field choose_zarr2_field(const Json& document, const Json& spec) {
  const Json& dtype = member(document, "dtype");
  if (dtype == "|O") {
    const Json& filters = member(document, "filters");
    const std::string id =
        filters.is_array() && !filters.empty() ? string_member(filters[0], "id", "") : "";
    if (id != "vlen-utf8" && id != "vlen-bytes") {
      throw UnsupportedError(fmt::format("objects with the codec {} are not supported", quote(id)));
    }
    return whole_field({DataType::named(id == "vlen-utf8" ? "ustring" : "string")});
  }
  return parse_zarr2_type(dtype).choose(spec);
}

bool has_base64_fill(const Json& dtype) {
  return dtype.is_array() || dtype.text().find_first_of("SV") == 1;
}

// One record in this machine's byte order, or a string's text.
std::string zarr2_fill(const Json& document, const Field& field) {
  const Json& fill = member(document, "fill_value");
  const Json& dtype = document["dtype"];
  if (field.dtype.is_variable()) {
    // zarr-python reads a number as its text.
    if (fill.is_number() && field.dtype.kind == DataType::Kind::text) return dump_strict_json(fill);
    if (!fill.is_string()) return "";
    return field.dtype.kind == DataType::Kind::text ? fill.text() : fill_from_base64(fill);
  }
  std::string record;
  Field stored = field;
  if (fill.is_null() || (fill.is_number_integer() && fill == 0 && !field.dtype.is_number())) {
    record.assign(field.record_size, '\0');
  } else if (has_base64_fill(dtype) || (dtype == "float4_e2m1fn" && fill.is_string())) {
    record = fill_from_base64(fill);
    if (record.size() > field.record_size) refuse_json("fill_value", fill, "of the dtype's size");
    record.resize(field.record_size);
  } else {
    stored = whole_field(NumpyType::parse(dtype.text()));
    record = element_from_json(stored.dtype, fill);
    stored.swap(reinterpret_cast<std::uint8_t*>(record.data()), record.size());
  }
  field.swap(reinterpret_cast<std::uint8_t*>(record.data()), record.size());
  return record;
}

Json zarr2_fill_from_schema(const Json& value, const Json& dtype, const Field& field) {
  if (field.dtype.kind == DataType::Kind::bytes) return to_base64(as_string(value, "fill_value"));
  if (!has_base64_fill(dtype)) return NdArray::from_json(field.dtype, value).to_json();
  const NdArray given = NdArray::from_json(field.dtype, value);
  if (given.shape != field.inner_shape) refuse_json("fill_value", value, "of the field's shape");
  std::string record(field.record_size, '\0');
  std::memcpy(record.data() + field.offset, given.data(), field.bytes());
  field.swap(reinterpret_cast<std::uint8_t*>(record.data()), record.size());
  return to_base64(record);
}

// Also fills the codecs' defaults into the document.
ByteChain zarr2_chain(Json& document, const Field& field) {
  ByteChain chain;
  std::size_t element_size = field.dtype.is_variable() ? 1 : field.record_size;
  const auto add = [&](Json& codec) {
    const std::string id = as_string(member(codec, "id"), "a codec's id");
    chain.codecs.push_back(make_numcodec(id, codec, element_size));
  };
  Json& filters = document["filters"];
  if (!filters.is_null() && !filters.is_array()) refuse_json("filters", filters, "null or a list");
  for (std::size_t i = field.dtype.is_variable() ? 1 : 0; i < filters.size(); ++i) add(filters[i]);
  if (!document["compressor"].is_null()) add(document["compressor"]);
  return chain;
}

// With the filter that an array of strings needs.
Json zarr2_constraints(const Json& spec, const Schema& wanted) {
  Json document = metadata_constraints(spec, "metadata", wanted, "zarr");
  if (wanted.dtype && wanted.dtype->is_variable() && member(document, "filters").is_null()) {
    const bool is_text = wanted.dtype->kind == DataType::Kind::text;
    document["filters"] = Json::array({{{"id", is_text ? "vlen-utf8" : "vlen-bytes"}}});
  }
  return document;
}

bool has_labels(const IndexDomain& domain) {
  return !domain.empty() && count_labels(domain) == domain.size();
}

class Zarr2Format final : public ZarrFormat {
 public:
  std::string_view name() const override { return "zarr"; }
  std::string_view url_name() const override { return "zarr2"; }
  std::string_view metadata_key() const override { return ".zarray"; }
  std::vector<std::string_view> spec_members() const override {
    return {"metadata", "field", "open_as_void", "key_encoding"};
  }

  Json describe(const Json& spec, const Schema& wanted) const override {
    Json document = zarr2_constraints(spec, wanted);
    Json described = {{"codec", {{"driver", name()}, {"filters", member(document, "filters")}}}};
    if (document.contains("compressor")) {
      Json& compressor = described["codec"]["compressor"] = document["compressor"];
      std::size_t element_size = 1;
      if (!compressor.is_null()) {
        make_numcodec(as_string(member(compressor, "id"), "a codec's id"), compressor,
                      element_size);
      }
    }
    // Without the dtype, which may add dimensions, the metadata says nothing of the view's.
    if (!document.contains("dtype")) {
      describe_zero_based(nullptr, nullptr, nullptr, wanted, described);
      return described;
    }
    const Field field = choose_zarr2_field(document, spec);
    const Json& chunks = member(document, "chunks");
    const auto rank =
        describe_zero_based(member(document, "shape"), nullptr, chunks,
                            schema_of_records(wanted, field.inner_shape.size()), described);
    if (!chunks.is_null()) described["chunk_layout"]["read_chunk"]["shape"] = chunks;
    if (rank && document.contains("order")) {
      described["chunk_layout"]["inner_order"] =
          dims_in_order(*rank, document["order"] == "F" ? Order::fortran : Order::c);
    }
    if (field.dtype.is_number() && !has_base64_fill(document["dtype"])) {
      described["fill_value"] = member(document, "fill_value");
    }
    describe_field(field, described);
    return described;
  }

  Json create(const Json& /*existing*/, const Json& spec, const Schema& wanted) const override {
    Json document = zarr2_constraints(spec, wanted);
    if (!document.contains("dtype")) {
      if (!wanted.dtype) throw InvalidArgumentError("a new array needs a dtype");
      document["dtype"] = NumpyType::text_of(*wanted.dtype);
    }
    const Field field = choose_zarr2_field(document, spec);
    const Schema schema = schema_of_records(wanted, field.inner_shape.size());
    const IndexDomain domain = zero_based_domain(member(document, "shape"), nullptr, schema);
    document["shape"] = shape_of(domain);
    if (!document.contains("chunks")) document["chunks"] = schema.layout.choose_chunk_shape(domain);
    const Dims reversed = dims_in_order(domain.size(), Order::fortran);
    const bool is_fortran = domain.size() > 1 && schema.layout.inner_order.value ==
                                                     Indices(reversed.begin(), reversed.end());
    document.emplace("order", is_fortran ? "F" : "C");
    document.emplace("zarr_format", 2);
    document.emplace("dimension_separator", string_member(spec, "key_encoding", "."));
    document.emplace("compressor", Json{{"id", "blosc"}});
    if (!document.contains("fill_value")) {
      document["fill_value"] =
          wanted.fill_value ? zarr2_fill_from_schema(*wanted.fill_value, document["dtype"], field)
                            : Json();
    }
    if (document["fill_value"].is_number_float() || document["fill_value"].is_boolean()) {
      document["fill_value"] = NdArray::from_json(field.dtype, document["fill_value"]).to_json();
    }
    // TensorStore reads only this form for this type.
    if (document["dtype"] == "float4_e2m1fn" && document["fill_value"].is_number()) {
      document["fill_value"] = to_base64(element_from_json(field.dtype, document["fill_value"]));
    }
    zarr2_chain(document, field);
    return document;
  }

  StoredArray parse(const Json& stored, const Json& spec) const override {
    Json document = stored;
    as_integer(member(document, "zarr_format"), "zarr_format", 2, 2);
    const Field field = choose_zarr2_field(document, spec);
    const Indices shape = as_integers(member(document, "shape"), "shape", 0);
    const std::string order = string_member(document, "order", "C");
    if (order != "C" && order != "F") refuse_json("order", order, R"("C" or "F")");
    const std::string separator =
        string_member(document, "dimension_separator", string_member(spec, "key_encoding", "."));
    if (separator != "." && separator != "/")
      refuse_json("dimension_separator", separator, R"("." or "/")");
    document["dimension_separator"] = separator;

    StoredArray array;
    array.domain = resizable_domain(shape, nullptr);
    array.value_shape = stored_chunk_shape(member(document, "chunks"), "chunks", shape);
    mend_codecs(document["filters"]);
    mend_codecs(document["compressor"]);
    const Dims dims = dims_in_order(shape.size(), order == "C" ? Order::c : Order::fortran);
    array.block = BlockLayout::dense(field.record_type(), array.value_shape, dims,
                                     zarr2_fill(document, field));
    array.codec = make_plain_codec(array.block, field, zarr2_chain(document, field));
    array.stores_fill = document["fill_value"].is_null();
    show_field(array, field, dims, !array.stores_fill);
    use_numbered_keys(array, shape.size(), "", separator[0]);
    array.schema.codec = share_json({{"driver", name()},
                                     {"compressor", document["compressor"]},
                                     {"filters", document["filters"]}});
    Json members = {{"metadata", document}};
    keep_field_choice(spec, members);
    array.spec = array.spec_with_defaults = share_json(members);
    return array;
  }

  // Zarr v2 has no names for dimensions, and xarray keeps them in an attribute.
  void sync_labels(const KvStore& folder, IndexDomain& domain, const Schema& wanted,
                   bool is_new) const override {
    if (is_new && wanted.domain && has_labels(*wanted.domain)) {
      folder.update_json(zarr2_attributes_key, [&](Json& attributes) {
        Json& names = attributes[xarray_dimensions] = Json::array();
        for (const Dim& dim : *wanted.domain) names.push_back(dim.label);
      });
    }
    if (is_new) return;
    try {
      const Json names = member(folder.read_json(zarr2_attributes_key), xarray_dimensions);
      IndexDomain labelled = domain;
      if (!names.is_array() || names.size() != domain.size()) return;
      for (std::size_t i = 0; i < names.size(); ++i)
        labelled[i].label = as_string(names[i], "a name");
      check_domain(labelled);
      if (wanted.domain) merge_domains(labelled, *wanted.domain);
      domain = labelled;
    } catch (const Error& error) {
      // Attributes that give no usable names do not keep the array from opening. Nor does a
      // refusal, which is how a bucket says that there are none to a reader who may not list it.
      if (error.kind() == ErrorKind::io || error.kind() == ErrorKind::timeout ||
          error.kind() == ErrorKind::cancelled) {
        throw;
      }
    }
  }

  std::string_view group_key() const override { return ".zgroup"; }

  NodeKind kind_of(const KvStore& node) const override {
    const auto found = node.find_first({metadata_key(), group_key()});
    return !found ? NodeKind::nothing : found == 0 ? NodeKind::array : NodeKind::group;
  }

  void create_group(const KvStore& folder, NodeKind found) const override {
    if (found == NodeKind::nothing) mark_group(folder, {{"zarr_format", 2}});
  }

  Json attributes(const KvStore& node) const override {
    const Json document = node.read_json(zarr2_attributes_key);
    return document.is_null() ? Json::object() : document;
  }

  void change_attributes(const KvStore& node, const Json& set,
                         const std::vector<std::string>& removed) const override {
    node.update_json(zarr2_attributes_key,
                     [&](Json& document) { apply_attributes(document, set, removed); });
  }
};

const FormatRegistration zarr2_registration(new Zarr2Format, 1);

}  // namespace
}  // namespace einkorn::arrays
