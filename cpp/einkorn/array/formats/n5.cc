// Dimensions are in the order in which N5 lists them, as in TensorStore: the first varies fastest.
#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "einkorn/array/core/format.h"
#include "einkorn/array/data/strided_copy.h"
#include "einkorn/array/formats/byte_codecs.h"
#include "einkorn/array/formats/codec_settings.h"
#include "einkorn/base/error.h"
#include "einkorn/codec/bytes.h"

namespace einkorn::arrays {
namespace {

constexpr std::size_t max_n5_block_bytes = std::size_t{1} << 31;
constexpr const char* n5_array_members[] = {"dimensions", "blockSize", "dataType", "compression",
                                            "compressionType"};

class N5Codec final : public ChunkCodec {
 public:
  N5Codec(BlockLayout layout, ByteChain chain)
      : layout_(std::move(layout)), chain_(std::move(chain)) {}

  Buffer decode(const Buffer& stored, std::span<const Index> /*extent*/) const override {
    ByteReader header(stored.view());
    const std::uint16_t mode = __builtin_bswap16(header.little<std::uint16_t>());
    if (mode == 2) throw UnsupportedError("blocks of serialized objects are not supported");
    if (mode > 2 || __builtin_bswap16(header.little<std::uint16_t>()) != layout_.shape.size()) {
      throw CorruptDataError("its header has the wrong mode or rank");
    }
    Indices shape;
    for (const Index most : layout_.shape) {
      shape.push_back(__builtin_bswap32(header.little<std::uint32_t>()));
      if (shape.back() > most) throw CorruptDataError("it is larger than the block size");
    }
    const auto count = static_cast<std::size_t>(checked_product(shape));
    const std::size_t stated =
        mode == 1 ? __builtin_bswap32(header.little<std::uint32_t>()) : count;
    const Buffer body = stored.slice(stored.size() - header.rest().size(), header.rest().size());
    if (layout_.dtype.is_variable()) return decode_strings(body, stated, shape);
    if (stated != count) {
      throw UnsupportedError(
          fmt::format("it has {} elements for the shape {}", stated, list_text(shape)));
    }
    const std::size_t size = layout_.dtype.size;
    const Buffer plain = chain_.decode(body, count * size);
    const Buffer swapped =
        chain_.codecs.empty() && size > 1 ? Buffer::allocate(count * size) : plain;
    swap_bytes(plain.data(), swapped.data(), count * size, size);
    return pad_block(layout_, swapped, shape, dense_strides(shape, size, Order::fortran));
  }

  std::size_t encoder_bytes(std::size_t size) const override { return chain_.encoder_bytes(size); }

  Buffer encode(const Buffer& block, std::span<const Index> /*extent*/) const override {
    const bool has_strings = layout_.dtype.is_variable();
    const Buffer plain = has_strings ? join_strings(block) : Buffer::allocate(block.size());
    if (!has_strings) swap_bytes(block.data(), plain.data(), block.size(), layout_.dtype.size);
    std::string header{'\0', has_strings ? '\1' : '\0'};
    append_little(header, __builtin_bswap16(static_cast<std::uint16_t>(layout_.shape.size())));
    Indices sizes = layout_.shape;
    if (has_strings) sizes.push_back(static_cast<Index>(plain.size()));
    for (const Index size : sizes) {
      append_little(header, __builtin_bswap32(static_cast<std::uint32_t>(size)));
    }
    const Buffer body = chain_.encode(plain);
    Buffer stored = Buffer::allocate(header.size() + body.size());
    std::copy_n(body.data(), body.size(), std::copy(header.begin(), header.end(), stored.data()));
    return stored;
  }

 private:
  // Each string ends with a zero byte.
  Buffer decode_strings(const Buffer& body, std::size_t bytes, const Indices& shape) const {
    const Buffer text = chain_.decode(body, std::min(bytes, max_n5_block_bytes), false);
    const auto count = static_cast<std::size_t>(checked_product(shape));
    const Buffer views = Buffer::allocate(count * sizeof(std::string_view));
    std::string_view rest = text.view();
    for (auto& view : std::span(reinterpret_cast<std::string_view*>(views.data()), count)) {
      view = rest.substr(0, rest.find('\0'));
      if (view.size() == rest.size()) throw CorruptDataError("it has too few strings");
      rest.remove_prefix(view.size() + 1);
    }
    if (text.size() != bytes || !rest.empty()) throw CorruptDataError("it has the wrong size");
    const auto both = std::make_shared<std::pair<Buffer, Buffer>>(
        pad_block(layout_, views, shape, dense_strides(shape, layout_.dtype.size, Order::fortran)),
        text);
    return {both, both->first.data(), layout_.bytes};
  }

  static Buffer join_strings(const Buffer& block) {
    std::string joined;
    for (const auto text : std::span(reinterpret_cast<const std::string_view*>(block.data()),
                                     block.size() / sizeof(std::string_view))) {
      if (text.find('\0') != std::string_view::npos) {
        throw InvalidArgumentError("a string in N5 cannot hold a null character");
      }
      if (joined.size() + text.size() >= max_n5_block_bytes) {
        throw LimitExceededError("its strings take 2 GiB or more");
      }
      (joined += text) += '\0';
    }
    return Buffer::copy_of(joined);
  }

  BlockLayout layout_;
  ByteChain chain_;
};

// Also fills the defaults in.
ByteChain n5_chain(Json& compression, std::size_t element_size) {
  const std::string type = as_string(member(compression, "type"), "the compression's type");
  const auto fill_in = std::bind_front(fill_in_setting, type, std::ref(compression));
  if (type == "raw") return {};
  if (type == "gzip") {
    const bool zlib = bool_member(compression, "useZlib", false);
    compression["useZlib"] = zlib;
    return {{(zlib ? make_zlib : make_gzip)(fill_in("level", -1))}};
  }
  if (type == "bzip2") return {{make_bzip2(fill_in("blockSize", 9))}};
  if (type == "xz") return {{make_xz(fill_in("preset", 6))}};
  if (type == "zstd") return {{make_zstd(fill_in("level", 0))}};
  if (type == "lz4") return {{make_java_lz4(fill_in("blockSize", 65536))}};
  if (type != "blosc")
    throw UnsupportedError(fmt::format("the compression {} is not supported", quote(type)));
  fill_in("shuffle", element_size == 1 ? 2 : 1);
  return {{make_numcodec(type, compression, element_size)}};
}

DataType n5_dtype(const Json& name) {
  if (name == "string") return DataType::named("ustring");
  const std::optional<DType> dtype = find_dtype(as_string(name, "dataType"));
  if (!dtype || !(is_integer(*dtype) || dtype == DType::float32 || dtype == DType::float64)) {
    throw UnsupportedError(
        fmt::format("the data type {} is not supported in N5", dump_strict_json(name)));
  }
  return DataType::of(*dtype);
}

// Null unless it has `rank` items of the right kind: other tools keep other things under the names.
Json n5_list(const Json& document, std::string_view name, std::size_t rank) {
  const Json& list = member(document, name);
  const auto fits = [&](const Json& item) {
    return name == "resolution" ? item.is_number() : item.is_string();
  };
  return list.is_array() && list.size() == rank && std::ranges::all_of(list, fits) ? list : Json();
}

std::vector<Unit> n5_units(const Json& document, std::size_t rank) {
  const Json resolution = n5_list(document, "resolution", rank);
  std::vector<Unit> units;
  for (const Json& base : n5_list(document, "units", rank)) {
    units.push_back(
        {resolution.is_null() ? 1 : resolution[units.size()].get<double>(), base.text()});
  }
  return units;
}

class N5Format final : public ArrayFormat {
 public:
  std::string_view name() const override { return "n5"; }
  std::string_view metadata_key() const override { return "attributes.json"; }
  std::vector<std::string_view> spec_members() const override { return {"metadata"}; }
  std::string_view shape_member() const override { return "dimensions"; }
  std::string_view array_member() const override { return "blockSize"; }
  bool holds_array(const Json& document, const Json& /*spec*/) const override {
    return document.contains("dimensions") || document.contains("dataType");
  }

  Json describe(const Json& spec, const Schema& schema) const override {
    const Json document = metadata_constraints(spec, "metadata", schema, name());
    Json described = {{"codec", {{"driver", name()}}}};
    std::optional<DataType> dtype = schema.dtype;
    if (document.contains("dataType")) dtype = n5_dtype(document["dataType"]);
    if (dtype) described["dtype"] = dtype->name;
    if (document.contains("compression")) {
      n5_chain(described["codec"]["compression"] = document["compression"],
               dtype ? dtype->swap_size() : 1);
    }
    const Json& chunks = member(document, "blockSize");
    Schema ranked = schema;
    if (const Json& units = member(document, "units"); units.is_array() && !ranked.rank) {
      const bool has_rank =
          document.contains("dimensions") || !chunks.is_null() || document.contains("axes");
      if (!has_rank) ranked.rank = units.size();
    }
    const auto rank = describe_zero_based(member(document, "dimensions"), member(document, "axes"),
                                          chunks, ranked, described);
    if (!rank) return described;
    if (!chunks.is_null()) described["chunk_layout"]["read_chunk"]["shape"] = chunks;
    described["chunk_layout"]["inner_order"] = dims_in_order(*rank, Order::fortran);
    for (const Unit& unit : n5_units(document, *rank)) {
      described["dimension_units"].push_back(unit.to_json());
    }
    return described;
  }

  Json create(const Json& existing, const Json& spec, const Schema& schema) const override {
    Json document = metadata_constraints(spec, "metadata", schema, name());
    if (!document.contains("dataType")) {
      if (!schema.dtype) throw InvalidArgumentError("a new array needs a dtype");
      document["dataType"] = schema.dtype->name == "ustring" ? "string" : schema.dtype->name;
    }
    const IndexDomain domain =
        zero_based_domain(member(document, "dimensions"), member(document, "axes"), schema);
    document["dimensions"] = shape_of(domain);
    if (!document.contains("blockSize"))
      document["blockSize"] = schema.layout.choose_chunk_shape(domain);
    if (!document.contains("axes") && count_labels(domain) > 0) {
      for (const Dim& dim : domain) document["axes"].push_back(dim.label);
    }
    if (!document.contains("units") && !document.contains("resolution") && schema.has_units()) {
      for (const auto& unit : schema.units) {
        document["resolution"].push_back(unit.value_or(Unit()).multiplier);
        document["units"].push_back(unit.value_or(Unit()).base);
      }
    }
    document.emplace("compression", Json{{"type", "blosc"}});
    n5_chain(document["compression"], n5_dtype(document["dataType"]).swap_size());
    for (const auto& [key, value] : existing.items()) document.emplace(key, value);
    return document;
  }

  StoredArray parse(const Json& stored, const Json& /*spec*/) const override {
    Json document = stored;
    const DataType dtype = n5_dtype(member(document, "dataType"));
    const Indices shape = as_integers(member(document, "dimensions"), "dimensions", 0);
    const Dims order = dims_in_order(shape.size(), Order::fortran);
    StoredArray array;
    array.domain = resizable_domain(shape, n5_list(document, "axes", shape.size()));
    array.value_shape = stored_chunk_shape(member(document, "blockSize"), "blockSize", shape);
    array.grid_origin.resize(shape.size());
    array.block = BlockLayout::dense(dtype, array.value_shape, order,
                                     std::string(dtype.is_variable() ? 0 : dtype.size, '\0'));
    if (array.block.bytes > max_n5_block_bytes)
      throw LimitExceededError("an N5 block cannot exceed 2 GiB");
    if (document.contains("compressionType"))
      document.emplace("compression", Json{{"type", document["compressionType"]}});
    mend_codecs(document["compression"]);
    array.codec = std::make_shared<N5Codec>(array.block,
                                            n5_chain(document["compression"], dtype.swap_size()));
    use_numbered_keys(array, shape.size(), "", '/');
    array.schema.layout =
        ChunkLayout::exactly(array.grid_origin, order, array.value_shape, array.value_shape);
    array.schema.codec = share_json({{"driver", name()}, {"compression", document["compression"]}});
    for (const Unit& unit : n5_units(document, shape.size())) array.schema.units.emplace_back(unit);
    array.spec = array.spec_with_defaults = share_json({{"metadata", document}});
    return array;
  }

  std::string_view group_key() const override { return metadata_key(); }

  // Every folder with anything in it is a group.
  NodeKind kind_of(const KvStore& node) const override {
    const Json document = node.read_json(metadata_key());
    if (document.contains("dimensions")) return NodeKind::array;
    const bool is_empty = document.is_null() && node.list_prefix("", Listing::shallow).empty();
    return is_empty ? NodeKind::nothing : NodeKind::group;
  }

  // So one that is found may still lack the file with the version.
  void create_group(const KvStore& folder, NodeKind /*found*/) const override {
    mark_group(folder, {{"n5", "4.0.0"}});
  }

  Json attributes(const KvStore& node) const override {
    Json document = node.read_json(metadata_key());
    apply_attributes(document, Json::object(),
                     {std::begin(n5_array_members), std::end(n5_array_members)});
    return document;
  }

  void change_attributes(const KvStore& node, const Json& set,
                         const std::vector<std::string>& removed) const override {
    for (const char* name : n5_array_members) {
      if (set.contains(name) || std::ranges::count(removed, name) > 0) {
        throw InvalidArgumentError(fmt::format("N5 keeps the attribute {} for itself", name));
      }
    }
    node.update_json(metadata_key(),
                     [&](Json& document) { apply_attributes(document, set, removed); });
  }
};

const FormatRegistration n5_registration(new N5Format, 2);

}  // namespace
}  // namespace einkorn::arrays
