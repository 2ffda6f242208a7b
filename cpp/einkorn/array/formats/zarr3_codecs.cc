#include "einkorn/array/formats/zarr3_codecs.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/array/data/strided_copy.h"
#include "einkorn/array/formats/element_filters.h"
#include "einkorn/base/error.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/store/memory_object.h"

namespace einkorn::arrays {
namespace {

constexpr std::uint64_t absent_chunk = UINT64_MAX;

struct ShardShape {
  Indices chunk_shape;
  Indices grid;  // The chunks of a shard along each of the array's dimensions.
  Dims order;    // Those dimensions as the index has them.
  Zarr3Chunks index;
  bool index_at_end;
};

// The index is kept as pairs of an offset and a size, in the order of the chunks' numbers.
class IndexedSharding final : public Sharding {
 public:
  IndexedSharding(ShardShape shape, Indices array_shape)
      : shape_(std::move(shape)),
        array_shape_(std::move(array_shape)),
        index_size_(shape_.index.fixed_size.value_or(0)),
        pair_strides_(dense_strides(shape_.index.block.shape, 8)) {}

  std::uint64_t chunk_number(std::span<const Index> cell) const override {
    std::uint64_t number = 0;
    for (const std::size_t dim : shape_.order)
      number = number * shape_.grid[dim] + cell[dim] % shape_.grid[dim];
    return number;
  }

  Index chunks_in_shard(std::span<const Index> cell) const override {
    Index count = 1;
    for (const std::size_t dim : shape_.order) {
      const Index first = cell[dim] - cell[dim] % shape_.grid[dim];
      count *= std::min(shape_.grid[dim],
                        ceil_divide(array_shape_[dim], shape_.chunk_shape[dim]) - first);
    }
    return count;
  }

  Extent index_range(const Object& shard, std::uint64_t /*part*/) const override {
    if (shard.size() < index_size_)
      throw CorruptDataError("it is too short to hold a shard's index");
    return {shape_.index_at_end ? shard.size() - index_size_ : 0, index_size_};
  }

  Buffer read_index(const Object& shard, std::uint64_t part) const override {
    const Extent range = index_range(shard, part);
    const BlockLayout& layout = shape_.index.block;
    try {
      const Buffer decoded =
          shape_.index.codec->decode(shard.read(range.offset, range.size), layout.shape);
      return layout.strides == pair_strides_ ? decoded
                                             : restride(decoded, layout.strides, pair_strides_);
    } catch (const CorruptDataError& error) {
      throw CorruptDataError(fmt::format("the shard's index is damaged: {}", error.what()));
    }
  }

  ReadHint index_hint() const override {
    return {shape_.index_at_end ? ReadHint::Part::end : ReadHint::Part::range, index_size_};
  }

  std::optional<Extent> find(const Buffer& index, std::uint64_t chunk) const override {
    const auto range = load_little<Extent>(index.data() + 16 * chunk);
    if (range.offset == absent_chunk && range.size == absent_chunk) return std::nullopt;
    return range;
  }

  ShardContents read_all(const Object& shard) const override {
    const Buffer index = read_index(shard, 0);
    const Buffer bytes = shard.read(0, shard.size());
    ShardContents contents;
    for (std::uint64_t chunk = 0; chunk < index.size() / 16; ++chunk) {
      const std::optional<Extent> range = find(index, chunk);
      if (!range) continue;
      if (range->offset > bytes.size() || range->size > bytes.size() - range->offset) {
        throw CorruptDataError("its index points past the end of the shard");
      }
      contents.emplace_hint(contents.end(), chunk, bytes.slice(range->offset, range->size));
    }
    return contents;
  }

  std::vector<Buffer> assemble(const ShardContents& contents) const override {
    const BlockLayout& layout = shape_.index.block;
    const Buffer index = layout.filled();
    std::vector<Buffer> parts;
    std::uint64_t offset = shape_.index_at_end ? 0 : index_size_;
    for (const auto& [chunk, bytes] : contents) {
      const Extent range{offset, bytes.size()};
      std::memcpy(index.data() + 16 * chunk, &range, sizeof range);
      offset += bytes.size();
      parts.push_back(bytes);
    }
    parts.insert(
        shape_.index_at_end ? parts.end() : parts.begin(),
        shape_.index.codec->encode(restride(index, pair_strides_, layout.strides), layout.shape));
    return parts;
  }

 private:
  Buffer restride(const Buffer& index, const Indices& from, const Indices& to) const {
    Buffer result = Buffer::allocate(index.size());
    StridedCopy(shape_.index.block.shape, from, to, 8).run(index.data(), result.data());
    return result;
  }

  ShardShape shape_;
  Indices array_shape_;
  std::size_t index_size_;
  Indices pair_strides_;
};

// A shard that can only be read whole: one inside another, or one that is compressed again.
class WholeShardCodec final : public ChunkCodec {
 public:
  WholeShardCodec(BlockLayout block, const ShardShape& shape, Zarr3Chunks inner, ByteChain chain)
      : block_(std::move(block)),
        grid_(shape.grid),
        sharding_(shape, block_.shape),
        inner_(std::move(inner)),
        chain_(std::move(chain)) {}

  Buffer decode(const Buffer& stored, std::span<const Index> /*extent*/) const override {
    const std::size_t limit =
        block_.dtype.is_variable() ? max_block_bytes : 64 * block_.bytes + 65536;
    const ShardContents contents =
        sharding_.read_all(*make_memory_object(chain_.decode(stored, limit, false)));
    const Buffer block = block_.filled();
    const auto owners = std::make_shared<std::vector<Buffer>>(std::vector{block, block_.fill});
    const StridedCopy copy(inner_.block.shape, inner_.block.strides, block_.strides,
                           block_.dtype.size);
    for_each_chunk([&](std::uint64_t number, Index offset) {
      const auto found = contents.find(number);
      if (found == contents.end()) return;
      const Buffer chunk = inner_.codec->decode(found->second, inner_.block.shape);
      copy.run(chunk.data(), block.data() + offset);
      if (block_.dtype.is_variable()) owners->push_back(chunk);
    });
    return {owners, block.data(), block.size()};
  }

  std::size_t encoder_bytes(std::size_t size) const override {
    return std::max(chain_.encoder_bytes(size), inner_.codec->encoder_bytes(size));
  }

  Buffer encode(const Buffer& block, std::span<const Index> /*extent*/) const override {
    ShardContents contents;
    const StridedCopy copy(inner_.block.shape, block_.strides, inner_.block.strides,
                           block_.dtype.size);
    for_each_chunk([&](std::uint64_t number, Index offset) {
      const Buffer chunk = Buffer::allocate(inner_.block.bytes);
      copy.run(block.data() + offset, chunk.data());
      if (!inner_.block.is_fill(chunk))
        contents[number] = inner_.codec->encode(chunk, inner_.block.shape);
    });
    std::string joined;
    for (const Buffer& part : sharding_.assemble(contents)) joined += part.view();
    return chain_.encode(Buffer::copy_of(joined));
  }

 private:
  template <typename Visit>
  void for_each_chunk(Visit visit) const {
    Indices cell(grid_.size());
    do {
      Index offset = 0;
      for (std::size_t i = 0; i < cell.size(); ++i)
        offset += cell[i] * inner_.block.shape[i] * block_.strides[i];
      visit(sharding_.chunk_number(cell), offset);
    } while (next_point(cell, grid_));
  }

  BlockLayout block_;
  Indices grid_;
  IndexedSharding sharding_;
  Zarr3Chunks inner_;
  ByteChain chain_;
};

CodecPtr make_zarr3_blosc(Json& configuration, std::size_t element_size) {
  constexpr std::string_view shuffles[] = {"noshuffle", "shuffle", "bitshuffle"};
  const Json& given = member(configuration, "shuffle");
  std::size_t size =
      integer_member(configuration, "typesize", static_cast<Index>(element_size), 0, INT32_MAX);
  size = std::max<std::size_t>(size, 1);
  const std::string name =
      given.is_number()
          ? std::string(
                shuffles[given == -1 ? (size == 1 ? 2 : 1) : as_integer(given, "shuffle", 0, 2)])
          : string_member(configuration, "shuffle", shuffles[size == 1 ? 2 : 1]);
  const auto shuffle = std::find(shuffles, shuffles + 3, name) - shuffles;
  if (shuffle == 3) refuse_json("shuffle", name, "noshuffle, shuffle or bitshuffle");
  if (shuffle != 0) configuration["typesize"] = size;
  configuration["shuffle"] = shuffle;
  CodecPtr codec = make_numcodec("blosc", configuration, size);
  configuration["shuffle"] = name;
  return codec;
}

CodecPtr make_zarr3_byte_codec(const std::string& name, Json& configuration,
                               std::size_t& element_size) {
  if (name.starts_with("numcodecs."))
    return make_numcodec(name.substr(10), configuration, element_size);
  if (name == "blosc") return make_zarr3_blosc(configuration, std::exchange(element_size, 1));
  if (name == "gzip") configuration.emplace("level", 6);
  if (name == "zstd") {
    configuration.emplace("level", 3);
    configuration.emplace("checksum", false);
  }
  if (name != "gzip" && name != "zstd" && name != "crc32c") {
    throw UnsupportedError(fmt::format("the codec {} is not supported", quote(name)));
  }
  return make_numcodec(name, configuration, element_size);
}

Dims transposed_order(const Dims& order, Json& configuration) {
  Json& given = configuration["order"];
  if (given == "C" || given == "F")
    given = dims_in_order(order.size(), given == "C" ? Order::c : Order::fortran);
  const Indices permutation = as_integers(given, "a transpose's order", 0, order.size());
  Dims result;
  for (const Index dim : permutation) {
    if (dim >= std::ssize(order) || std::ranges::count(permutation, dim) != 1) {
      refuse_json("a transpose's order", given, "a permutation");
    }
    result.push_back(order[dim]);
  }
  return result;
}

bool is_array_to_bytes(const std::string& name) {
  return name == "bytes" || name == "endian" || name == "sharding_indexed" || name == "vlen-utf8" ||
         name == "vlen-bytes";
}

// Dimensions are numbered as the array's throughout. `order` is how the codecs so far have them.
class Zarr3ChainParser {
 public:
  Zarr3ChainParser(Field field, Indices shape, Dims order, std::string_view fill)
      : field_(std::move(field)), shape_(std::move(shape)), order_(std::move(order)), fill_(fill) {}

  // With `may_shard`, a shard is left for the engine to read in parts.
  Zarr3Chunks parse(Json& codecs, bool may_shard) {
    std::vector<std::pair<std::string, Json>> steps = split(codecs);
    std::size_t element_size = field_.dtype.is_variable() ? 1 : field_.record_size;
    bool has_bytes = false;
    codecs = Json::array();
    for (auto& [name, configuration] : steps) {
      if ((name == "transpose" || is_array_to_bytes(name)) && has_bytes) {
        throw InvalidArgumentError(fmt::format("the codec {} is out of place", name));
      }
      if (name == "transpose") {
        order_ = transposed_order(order_, configuration);
      } else if (is_array_to_bytes(name)) {
        has_bytes = true;
        if (name == "sharding_indexed") element_size = 1;
        parse_array_to_bytes(name, configuration);
      } else {
        // A filter of elements is applied to their bytes, which gives the same.
        if (!has_bytes) has_filter_ = true;
        chain_.codecs.push_back(make_zarr3_byte_codec(name, configuration, element_size));
      }
      codecs.push_back({{"name", name}});
      if (!configuration.empty() || name.starts_with("vlen"))
        codecs.list().back()["configuration"] = configuration;
    }
    if (has_filter_ && (shard_ || field_.big_endian || field_.dtype.is_variable())) {
      throw UnsupportedError("a filter is only supported before the little-endian bytes codec");
    }
    return finish(may_shard);
  }

 private:
  std::vector<std::pair<std::string, Json>> split(const Json& codecs) const {
    if (!codecs.is_null() && !codecs.is_array()) refuse_json("codecs", codecs, "a list");
    std::vector<std::pair<std::string, Json>> steps;
    for (const Json& codec : codecs) {
      if (member(codec, "must_understand") != false || is_known(string_member(codec, "name", ""))) {
        steps.push_back(parse_extension(codec, "a codec"));
      }
    }
    if (std::ranges::none_of(steps,
                             [](const auto& step) { return is_array_to_bytes(step.first); })) {
      const auto place = std::ranges::find_if(steps, [](const auto& step) {
        return step.first != "transpose" && !is_element_filter(step.first);
      });
      steps.insert(place, {plain_codec_name(), Json::object()});
    }
    return steps;
  }

  static bool is_element_filter(const std::string& name) {
    constexpr std::string_view prefix = "numcodecs.";
    return name.starts_with(prefix) && names_element_filter(name.substr(prefix.size()));
  }

  static bool is_known(const std::string& name) {
    return is_array_to_bytes(name) || name == "transpose" || name == "blosc" || name == "gzip" ||
           name == "zstd" || name == "crc32c" || name.starts_with("numcodecs.");
  }

  std::string plain_codec_name() const {
    if (!field_.dtype.is_variable()) return "bytes";
    return field_.dtype.kind == DataType::Kind::text ? "vlen-utf8" : "vlen-bytes";
  }

  void parse_array_to_bytes(std::string& name, Json& configuration) {
    if (name == "sharding_indexed") return parse_shard(configuration);
    if (name == "endian") name = "bytes";
    if (name != plain_codec_name()) {
      throw InvalidArgumentError(
          fmt::format("the codec {} cannot store {}", name, field_.dtype.name));
    }
    const std::string endian = string_member(configuration, "endian", "little");
    if (endian != "little" && endian != "big") refuse_json("endian", endian, "little or big");
    configuration.erase("endian");
    const bool has_order = field_.dtype.swap_size() > 1;
    if (has_order || field_.bytes() != field_.record_size) configuration["endian"] = endian;
    field_.big_endian = has_order && endian == "big";
  }

  void parse_shard(Json& configuration) {
    const Indices stated = as_integers(member(configuration, "chunk_shape"),
                                       "a shard's chunk_shape", 1, shape_.size());
    ShardShape shard{shape_, shape_, order_, {}, true};
    Indices index_shape;
    for (std::size_t i = 0; i < stated.size(); ++i) {
      const std::size_t dim = order_[i];
      if (shape_[dim] % stated[i] != 0)
        refuse_json("chunk_shape", stated, "a divisor of the shard's shape");
      shard.chunk_shape[dim] = stated[i];
      index_shape.push_back(shard.grid[dim] = shape_[dim] / stated[i]);
    }
    index_shape.push_back(2);
    const std::string location = string_member(configuration, "index_location", "end");
    if (location != "end" && location != "start")
      refuse_json("index_location", location, "start or end");
    configuration["index_location"] = location;
    shard.index_at_end = location == "end";
    configuration.emplace("index_codecs", Json::array({"bytes", "crc32c"}));
    shard.index =
        Zarr3ChainParser(whole_field({DataType::of(DType::uint64)}), index_shape,
                         dims_in_order(index_shape.size()), "\xff\xff\xff\xff\xff\xff\xff\xff")
            .parse(configuration["index_codecs"], false);
    if (!shard.index.fixed_size)
      refuse_json("index_codecs", configuration["index_codecs"], "of a fixed size");
    inner_ = Zarr3ChainParser(field_, shard.chunk_shape, order_, fill_)
                 .parse(configuration["codecs"], false);
    shard_ = std::move(shard);
  }

  Zarr3Chunks finish(bool may_shard) {
    if (shard_ && may_shard && chain_.codecs.empty()) {
      inner_.make_sharding = [shard = *shard_](const Indices& array_shape) {
        return std::make_shared<IndexedSharding>(shard, array_shape);
      };
      return inner_;
    }
    Zarr3Chunks chunks;
    chunks.order = shard_ ? inner_.order : order_;
    chunks.block = BlockLayout::dense(field_.record_type(), shape_, chunks.order, fill_);
    if (shard_) {
      chunks.codec = std::make_shared<WholeShardCodec>(chunks.block, *shard_, inner_, chain_);
      return chunks;
    }
    chunks.codec = make_plain_codec(chunks.block, field_, chain_);
    std::size_t size = chunks.block.bytes;
    for (const CodecPtr& codec : chain_.codecs) {
      if (!codec->has_fixed_size()) return chunks;
      size = codec->encoded_bound(size);
    }
    chunks.fixed_size = size;
    return chunks;
  }

  Field field_;
  Indices shape_;
  Dims order_;
  std::string_view fill_;
  ByteChain chain_;
  bool has_filter_ = false;
  std::optional<ShardShape> shard_;
  Zarr3Chunks inner_;
};

}  // namespace

std::pair<std::string, Json> parse_extension(const Json& extension, std::string_view what) {
  if (extension.is_string()) return {extension.text(), Json::object()};
  const Json& configuration = member(extension, "configuration");
  if (!configuration.is_null()) require_object(configuration, "a configuration");
  return {as_string(member(extension, "name"), fmt::format("the name of {}", what)),
          configuration.is_null() ? Json::object() : configuration};
}

Zarr3Chunks parse_zarr3_codecs(Json& codecs, const Field& field, const Indices& shape,
                               std::string_view fill) {
  return Zarr3ChainParser(field, shape, dims_in_order(shape.size()), fill).parse(codecs, true);
}

}  // namespace einkorn::arrays
