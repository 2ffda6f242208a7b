// One scale of a Neuroglancer precomputed volume, with the dimensions x, y, z and channel.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "einkorn/array/core/format.h"
#include "einkorn/array/formats/codec_settings.h"
#include "einkorn/array/formats/precomputed_parts.h"
#include "einkorn/base/error.h"
#include "einkorn/base/text.h"
#include "einkorn/json/transforms.h"

namespace einkorn::arrays {
namespace {

constexpr const char* segmentation_block_size = "compressed_segmentation_block_size";

std::string lower_case_member(const Json& object, const char* name) {
  return lower_case(as_string(member(object, name), name));
}

IndexDomain labelled_volume() {
  IndexDomain domain = unbounded_domain(4);
  const char* labels[] = {"x", "y", "z", "channel"};
  for (std::size_t i = 0; i < 4; ++i) domain[i].label = labels[i];
  return domain;
}

std::optional<std::size_t> find_scale(const Json& document, const Json& spec) {
  const Json& scales = member(document, "scales");
  if (!scales.is_array()) refuse_json("scales", scales, "a list");
  const Index index = integer_member(spec, "scale_index", -1, 0, INT32_MAX);
  if (index >= 0)
    return index < std::ssize(scales) ? std::optional<std::size_t>(index) : std::nullopt;
  const Json& wanted = member(spec, "scale_metadata");
  for (std::size_t i = 0; i < scales.size(); ++i) {
    const auto agrees = [&](const char* name) {
      return member(wanted, name).is_null() || member(wanted, name) == member(scales[i], name);
    };
    if (agrees("key") && agrees("resolution")) return i;
  }
  return std::nullopt;
}

// A shard has the power of two of chunks that is nearest to so many voxels.
std::size_t shard_bits_for(Index voxels, const Indices& read) {
  const Index chunk = checked_product(std::span(read).first(3));
  const auto chunks =
      static_cast<std::uint64_t>(voxels / chunk + (voxels % chunk >= (chunk + 1) / 2));
  return chunks < 2 ? 0 : std::bit_width(chunks + chunks / 3) - 1;
}

// Null if a shard would be one chunk.
Json choose_sharding(const Indices& size, const Indices& write, const Indices& read,
                     const ChunkGrid& wanted, const std::string& encoding) {
  Indices grid;
  for (std::size_t i = 0; i < 3; ++i) grid.push_back(ceil_divide(size[i], read[i]));
  const Dims bits = morton_bits(grid);
  const auto is_given = [](const auto& side) { return side.value.has_value(); };
  const std::span sides(wanted.shape.data(), std::min<std::size_t>(3, wanted.shape.size()));
  std::size_t inside = 0;
  if (std::ranges::none_of(sides, is_given)) {
    inside = std::min(bits.size(), shard_bits_for(wanted.elements.value.value_or(0), read));
  } else {
    for (Indices shape = read; inside < bits.size() && shape[bits[inside]] < write[bits[inside]];) {
      shape[bits[inside++]] *= 2;
    }
  }
  if (inside == 0) return nullptr;
  const std::size_t preshift = std::min<std::size_t>(inside, 9);
  return {{"@type", id_shards_type},
          {"hash", "identity"},
          {"preshift_bits", preshift},
          {"minishard_bits", inside - preshift},
          {"shard_bits", bits.size() - inside},
          {"minishard_index_encoding", "gzip"},
          {"data_encoding", encoding == "jpeg" || encoding == "png" ? "raw" : "gzip"}};
}

// Also fills the defaults in.
ChunkCodecPtr make_voxel_codec(Json& scale, const BlockLayout& layout) {
  const std::string encoding = lower_case_member(scale, "encoding");
  scale["encoding"] = encoding;
  if (encoding == "raw") return make_precomputed_raw(layout);
  if (encoding == "png")
    return make_precomputed_png(layout,
                                static_cast<int>(integer_member(scale, "png_level", -1, -1, 9)));
  if (encoding == "jpeg") {
    return make_precomputed_jpeg(layout, fill_in_setting("jpeg", scale, "jpeg_quality", 75));
  }
  if (encoding != "compressed_segmentation") {
    throw UnsupportedError(fmt::format("the encoding {} is not supported", quote(encoding)));
  }
  return make_compressed_segmentation(
      layout, as_integers(member(scale, segmentation_block_size), segmentation_block_size, 1, 3));
}

void use_bounds_as_keys(StoredArray& array) {
  const StoredArray grid = array;
  array.key_of = [grid](std::span<const Index> cell) {
    const Box box = grid.clip(grid.chunk_box(cell));
    return fmt::format("{}-{}_{}-{}_{}-{}", box[0].min, box[0].end(), box[1].min, box[1].end(),
                       box[2].min, box[2].end());
  };
  array.box_of = [](std::string_view key) -> std::optional<Box> {
    Box box(4);
    std::size_t at = 0;
    for (std::size_t i = 0; i < 6; ++i) {
      Index number = 0;
      if (at >= key.size()) return std::nullopt;
      const auto [end, error] = std::from_chars(&key[at], key.data() + key.size(), number);
      if (error != std::errc() || !is_finite(number)) return std::nullopt;
      (i % 2 == 0 ? box[i / 2].min : box[i / 2].max) = i % 2 == 0 ? number : number - 1;
      at = end - key.data() + 1;
    }
    return box;
  };
  array.may_have_suffix = true;
}

IndexDomain stated_volume_domain(const Json& volume, const Json& scale, const Schema& schema) {
  IndexDomain domain = labelled_volume();
  domain[3].bounds.min = 0;
  domain[3].implicit_lower = false;
  if (volume.contains("num_channels")) {
    domain[3] = {Interval::sized(0, as_integer(volume["num_channels"], "num_channels", 1)), false,
                 false, "channel"};
  }
  if (scale.contains("size")) {
    const Indices size = as_integers(scale["size"], "size", 0, 3);
    const Indices offset =
        as_integers(scale.value("voxel_offset", Json{0, 0, 0}), "voxel_offset", -infinity + 1, 3);
    for (std::size_t i = 0; i < 3; ++i)
      domain[i] = {Interval::sized(offset[i], size[i]), false, false, domain[i].label};
  }
  return schema.domain ? merge_domains(domain, *schema.domain) : domain;
}

IndexDomain new_volume_domain(const Json& volume, const Json& scale, const Schema& schema) {
  IndexDomain domain = stated_volume_domain(volume, scale, schema);
  if (!std::ranges::all_of(domain, [](const Dim& dim) { return dim.bounds.finite(); })) {
    throw InvalidArgumentError("a new volume needs a finite domain of rank 4");
  }
  return domain;
}

Json complete_scale(Json scale, const IndexDomain& domain, ChunkLayout layout) {
  const Indices size = shape_of(domain);
  const Indices origin = origin_of(domain);
  const auto spatial = [](const Indices& values) { return Json{values[0], values[1], values[2]}; };
  scale["size"] = spatial(size);
  scale["voxel_offset"] = spatial(origin);
  scale.emplace("resolution", Json{1.0, 1.0, 1.0});
  scale.emplace("encoding", "raw");
  Json& resolution = scale["resolution"];
  if (!resolution.is_array() || resolution.size() != 3 ||
      !std::ranges::all_of(resolution, [](const Json& r) { return r.is_number(); })) {
    refuse_json("resolution", resolution, "three numbers");
  }
  std::vector<double> nanometres;
  for (const Json& length : resolution) nanometres.push_back(length.get<double>());
  resolution = nanometres;
  scale.emplace("key", fmt::format("{}_{}_{}", nanometres[0], nanometres[1], nanometres[2]));
  Json read_shape = scale.value("chunk_size", Json{nullptr, nullptr, nullptr});
  if (!read_shape.is_array()) refuse_json("chunk_size", read_shape, "a list");
  read_shape.push_back(size[3]);
  layout.merge(ChunkLayout::from_json({{"read_chunk", {{"shape", read_shape}}}}));
  const auto [write, read] = layout.choose_write_and_read_shapes(domain);
  scale.erase("chunk_size");
  scale["chunk_sizes"] = Json::array({spatial(read)});
  const std::string encoding = lower_case_member(scale, "encoding");
  if (encoding == "jpeg") fill_in_setting("jpeg", scale, "jpeg_quality", 75);
  if (scale.contains("png_level")) fill_in_setting("png", scale, "png_level", -1);
  if (encoding == "compressed_segmentation") {
    Indices block(3, 8);
    for (std::size_t i = 0; i < 3 && i < layout.codec_chunk.shape.size(); ++i)
      block[i] = layout.codec_chunk.shape[i].value.value_or(8);
    scale.emplace(segmentation_block_size, block);
  }
  if (!scale.contains("sharding"))
    scale["sharding"] = choose_sharding(size, write, read, layout.write_chunk, encoding);
  if (scale["sharding"].is_null()) {
    scale.erase("sharding");
  } else {
    if (scale.contains("shard_data_encoding"))
      scale["sharding"]["data_encoding"] = scale["shard_data_encoding"];
    const IdShards checked(scale["sharding"]);
  }
  scale.erase("shard_data_encoding");
  return scale;
}

class PrecomputedFormat final : public ArrayFormat {
 public:
  std::string_view name() const override { return "neuroglancer_precomputed"; }
  std::string_view url_name() const override { return "neuroglancer-precomputed"; }
  std::string_view metadata_key() const override { return "info"; }
  std::vector<std::string_view> spec_members() const override {
    return {"multiscale_metadata", "scale_metadata", "scale_index"};
  }
  std::string_view shape_member() const override { return {}; }
  std::string_view array_member() const override { return "scales"; }

  void refine_spec(Json& spec, const Schema& schema) const override {
    Json resolution = Json::array();
    for (const std::optional<Unit>& unit : schema.units) {
      if (resolution.size() < 3 && unit && unit->base == "nm")
        resolution.push_back(unit->multiplier);
    }
    if (resolution.size() == 3 && member(member(spec, "scale_metadata"), "resolution").is_null()) {
      spec["scale_metadata"]["resolution"] = resolution;
    }
  }

  Json describe(const Json& spec, const Schema& schema) const override {
    const Json volume = metadata_constraints(spec, "multiscale_metadata", {}, name());
    const Json scale = metadata_constraints(spec, "scale_metadata", schema, name());
    const IndexDomain domain = stated_volume_domain(volume, scale, schema);
    Json described = {{"codec", {{"driver", name()}}}, {"domain", domain_to_json(domain)}};
    if (volume.contains("data_type")) described["dtype"] = lower_case_member(volume, "data_type");
    for (const char* option : {"encoding", "jpeg_quality", "png_level"}) {
      if (scale.contains(option)) described["codec"][option] = scale[option];
    }
    Json& layout = described["chunk_layout"];
    layout["inner_order"] = dims_in_order(4, Order::fortran);
    for (const Dim& dim : domain) {
      layout["grid_origin"].push_back(is_finite(dim.bounds.min) ? Json(dim.bounds.min) : Json());
    }
    const Json unknown = Json::Items(3);
    const bool is_unsharded = scale.contains("sharding") && scale["sharding"].is_null();
    layout["read_chunk"]["shape"] = scale.value("chunk_size", unknown);
    layout["write_chunk"]["shape"] = is_unsharded ? layout["read_chunk"]["shape"] : unknown;
    for (const char* grid : {"read_chunk", "write_chunk"}) {
      layout[grid]["shape"].push_back(domain[3].bounds.finite() ? Json(domain[3].bounds.size())
                                                                : Json());
    }
    for (const Json& size : member(scale, "resolution")) {
      described["dimension_units"].push_back(Json::array({size, "nm"}));
    }
    if (described.contains("dimension_units")) described["dimension_units"].push_back(nullptr);
    return described;
  }

  bool holds_array(const Json& document, const Json& spec) const override {
    return find_scale(document, spec).has_value();
  }

  Json create(const Json& existing, const Json& spec, const Schema& schema) const override {
    Json volume = metadata_constraints(spec, "multiscale_metadata", {}, name());
    const Json scale = metadata_constraints(spec, "scale_metadata", schema, name());
    if (schema.dtype) volume.emplace("data_type", schema.dtype->name);
    if (!existing.is_null()) merge_json(volume, existing, "the volume");
    if (!volume.contains("data_type")) throw InvalidArgumentError("a new array needs a dtype");
    const IndexDomain domain = new_volume_domain(volume, scale, schema);
    volume["num_channels"] = domain[3].bounds.size();
    volume.emplace("@type", "neuroglancer_multiscale_volume");
    volume.emplace(
        "type", member(scale, "encoding") == "compressed_segmentation" ? "segmentation" : "image");
    const Json added = complete_scale(scale, domain, schema.layout);
    Json& scales = volume["scales"];
    if (integer_member(spec, "scale_index", std::ssize(scales), 0, INT32_MAX) !=
        std::ssize(scales)) {
      refuse_json("a new scale's scale_index", spec["scale_index"], std::to_string(scales.size()));
    }
    for (const Json& other : scales) {
      if (member(other, "key") == added["key"])
        throw AlreadyExistsError(
            fmt::format("a scale has the key {} already", dump_strict_json(added["key"])));
    }
    scales.push_back(added);
    return volume;
  }

  StoredArray parse(const Json& document, const Json& spec) const override {
    const std::size_t index = find_scale(document, spec).value_or(document["scales"].size() - 1);
    Json scale = document["scales"][index];
    const Json key = scale["key"];
    mend_codecs(scale);
    scale["key"] = key;
    const std::optional<DType> number = find_dtype(lower_case_member(document, "data_type"));
    if (!number || !(is_integer(*number) || number == DType::float32)) {
      throw UnsupportedError(fmt::format("the data type {} is not supported in a volume",
                                         dump_strict_json(document["data_type"])));
    }
    const DataType dtype = DataType::of(*number);
    as_integer(member(document, "num_channels"), "num_channels", 1);
    as_integers(member(scale, "size"), "size", 0, 3);
    scale.emplace("voxel_offset", Json{0, 0, 0});
    StoredArray array;
    array.domain = new_volume_domain(document, scale, {});
    array.grid_origin = origin_of(array.domain);
    array.folder = as_string(member(scale, "key"), "a scale's key");
    scale["chunk_size"] = choose_chunk_size(scale, spec);
    scale.erase("chunk_sizes");
    array.value_shape = as_integers(scale["chunk_size"], "chunk_sizes", 1, 3);
    array.value_shape.push_back(array.domain[3].bounds.size());
    const Dims order = dims_in_order(4, Order::fortran);
    array.block =
        BlockLayout::dense(dtype, array.value_shape, order, std::string(dtype.size, '\0'));
    array.codec = make_voxel_codec(scale, array.block);
    Json codec = {{"driver", name()}, {"encoding", scale["encoding"]}};
    for (const char* option : {"jpeg_quality", "png_level"}) {
      if (scale.contains(option)) codec[option] = scale[option];
    }
    if (scale["sharding"].is_null()) {
      use_bounds_as_keys(array);
    } else {
      shard_by_morton_code(array, IdShards(scale["sharding"]));
      codec["shard_data_encoding"] = scale["sharding"]["data_encoding"];
    }
    array.schema.codec = share_json(codec);
    array.schema.layout =
        ChunkLayout::exactly(array.grid_origin, order, array.value_shape, array.block.shape);
    if (scale["encoding"] == "compressed_segmentation") {
      Json block = scale[segmentation_block_size];
      block.push_back(1);
      array.schema.layout.merge(ChunkLayout::from_json({{"codec_chunk", {{"shape", block}}}}));
    }
    const Json& resolution = member(scale, "resolution");
    if (!resolution.is_array() || resolution.size() != 3)
      refuse_json("resolution", resolution, "three numbers");
    for (const Json& size : resolution)
      array.schema.units.emplace_back(Unit::from_json(Json::array({size, "nm"})));
    array.schema.units.emplace_back();
    Json members = {
        {"scale_index", index},
        {"scale_metadata", scale},
        {"multiscale_metadata",
         {{"num_channels", document["num_channels"]}, {"type", member(document, "type")}}}};
    array.spec = share_json(members);
    members["multiscale_metadata"]["data_type"] = dtype.name;
    array.spec_with_defaults = share_json(members);
    return array;
  }

 private:
  // Each of a scale's chunk sizes is a whole copy of its data.
  static Json choose_chunk_size(const Json& scale, const Json& spec) {
    const Json& sizes = member(scale, "chunk_sizes");
    if (!sizes.is_array() || sizes.empty()) refuse_json("chunk_sizes", sizes, "a list of sizes");
    const auto wanted =
        std::ranges::find(sizes, member(member(spec, "scale_metadata"), "chunk_size"));
    return wanted != sizes.end() ? *wanted : sizes[0];
  }
};

const FormatRegistration precomputed_registration(new PrecomputedFormat, 3);

}  // namespace
}  // namespace einkorn::arrays
