#include "einkorn/array/formats/zarr_chunks.h"

#include "einkorn/array/data/strided_copy.h"
#include "einkorn/base/error.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/json/transforms.h"

namespace einkorn::arrays {
namespace {

class FixedSizeCodec final : public ChunkCodec {
 public:
  FixedSizeCodec(std::size_t bytes, Field field, ByteChain chain)
      : bytes_(bytes), field_(std::move(field)), chain_(std::move(chain)) {}

  Buffer decode(const Buffer& stored, std::span<const Index> /*extent*/) const override {
    Buffer block = chain_.decode(stored, bytes_);
    if (!field_.big_endian) return block;
    if (chain_.codecs.empty()) block = Buffer::copy_of(block.view());
    field_.swap(block.data(), bytes_);
    return block;
  }

  void decode_into(const Buffer& stored, std::span<const Index> extent,
                   std::span<std::uint8_t> block) const override {
    if (chain_.codecs.size() != 1) return ChunkCodec::decode_into(stored, extent, block);
    chain_.codecs[0]->decode_into(stored.view(), block);
    field_.swap(block.data(), bytes_);
  }

  std::size_t encoder_bytes(std::size_t size) const override { return chain_.encoder_bytes(size); }

  Buffer encode(const Buffer& block, std::span<const Index> /*extent*/) const override {
    const Buffer plain = field_.big_endian ? Buffer::copy_of(block.view()) : block;
    field_.swap(plain.data(), bytes_);
    return chain_.encode(plain);
  }

  bool stores_block() const override { return chain_.codecs.empty() && !field_.big_endian; }

 private:
  std::size_t bytes_;
  Field field_;
  ByteChain chain_;
};

class VariableSizeCodec final : public ChunkCodec {
 public:
  VariableSizeCodec(std::size_t count, ByteChain chain) : count_(count), chain_(std::move(chain)) {}

  Buffer decode(const Buffer& stored, std::span<const Index> /*extent*/) const override {
    struct Strings {
      Buffer text;
      std::vector<std::string_view> views;
    };
    auto strings = std::make_shared<Strings>();
    strings->text = chain_.decode(stored, max_block_bytes, false);
    ByteReader reader(strings->text.view());
    if (reader.little<std::uint32_t>() != count_) {
      throw CorruptDataError("it has the wrong number of strings");
    }
    for (std::size_t i = 0; i < count_; ++i) {
      strings->views.push_back(reader.take(reader.little<std::uint32_t>()));
    }
    return {strings, strings->views.data(), count_ * sizeof(std::string_view)};
  }

  std::size_t encoder_bytes(std::size_t size) const override { return chain_.encoder_bytes(size); }

  Buffer encode(const Buffer& block, std::span<const Index> /*extent*/) const override {
    std::string plain;
    append_little(plain, static_cast<std::uint32_t>(count_));
    for (const std::string_view text :
         std::span(reinterpret_cast<const std::string_view*>(block.data()), count_)) {
      if (plain.size() + 4 + text.size() >= max_block_bytes) {
        throw LimitExceededError("its strings take 4 GiB or more");
      }
      append_little(plain, static_cast<std::uint32_t>(text.size()));
      plain += text;
    }
    return chain_.encode(Buffer::copy_of(plain));
  }

 private:
  std::size_t count_;
  ByteChain chain_;
};

}  // namespace

DataType Field::record_type() const {
  if (inner_shape.empty() && record_size == dtype.size) return dtype;
  return {DataType::Kind::byte, DType::uint8, record_size, "record"};
}

void Field::swap(std::uint8_t* records, std::size_t size) const {
  if (!big_endian) return;
  const std::size_t length = bytes();
  if (length == record_size) return swap_bytes(records, records, size, dtype.swap_size());
  for (std::size_t at = offset; at < size; at += record_size) {
    swap_bytes(records + at, records + at, length, dtype.swap_size());
  }
}

Field whole_field(const NumpyType& type) {
  Field field{type.dtype, type.big_endian && type.dtype.swap_size() > 1};
  if (type.length) field.inner_shape = {*type.length};
  field.record_size = field.bytes();
  return field;
}

ChunkCodecPtr make_plain_codec(const BlockLayout& block, const Field& field, ByteChain chain) {
  if (field.dtype.is_variable()) {
    return std::make_shared<VariableSizeCodec>(block.bytes / block.dtype.size, std::move(chain));
  }
  return std::make_shared<FixedSizeCodec>(block.bytes, field, std::move(chain));
}

void show_field(StoredArray& array, const Field& field, Dims order, bool has_fill_value) {
  BlockLayout& block = array.block;
  const Indices inner_strides = dense_strides(field.inner_shape, field.dtype.size);
  check_rank(order.size() + inner_strides.size());
  for (std::size_t i = 0; i < inner_strides.size(); ++i) {
    order.push_back(order.size());
    array.domain.push_back({Interval::sized(0, field.inner_shape[i])});
    array.value_shape.push_back(field.inner_shape[i]);
    block.shape.push_back(field.inner_shape[i]);
    block.strides.push_back(inner_strides[i]);
    block.fill_strides.push_back(inner_strides[i]);
  }
  block.dtype = field.dtype;
  block.offset = field.offset;
  block.has_other_fields = field.bytes() != field.record_size;
  array.grid_origin.assign(order.size(), 0);
  array.schema.layout =
      ChunkLayout::exactly(array.grid_origin, order, array.value_shape, block.shape);
  if (has_fill_value) {
    const NdArray fill{field.dtype, field.inner_shape, inner_strides,
                       block.fill.slice(field.offset, field.bytes())};
    array.schema.fill_value = share_json(fill.to_json());
  }
}

void describe_field(const Field& field, Json& described) {
  described["dtype"] = field.dtype.name;
  if (field.inner_shape.empty() || !described.contains("chunk_layout")) return;
  Json& layout = described["chunk_layout"];
  const std::size_t outer_rank = layout["grid_origin"].size();
  for (const char* grid : {"read_chunk", "write_chunk"}) {
    Json& shape = layout[grid]["shape"];
    if (shape.is_null()) shape = Json::Items(outer_rank);
    for (const Index size : field.inner_shape) shape.push_back(size);
  }
  for (std::size_t i = 0; i < field.inner_shape.size(); ++i) {
    layout["grid_origin"].push_back(0);
    if (layout.contains("inner_order")) layout["inner_order"].push_back(outer_rank + i);
  }
  if (!described.contains("domain")) return;
  IndexDomain domain = domain_from_json(described["domain"]);
  for (const Index size : field.inner_shape) domain.push_back({Interval::sized(0, size)});
  described["domain"] = domain_to_json(domain);
}

Schema schema_of_records(Schema schema, std::size_t inner_rank) {
  if (inner_rank == 0 || !schema.rank) return schema;
  if (*schema.rank < inner_rank) throw InvalidArgumentError("the rank is too low for the dtype");
  IndexTransform outer =
      IndexTransform::identity(schema.domain.value_or(unbounded_domain(*schema.rank)));
  outer.domain.resize(*schema.rank - inner_rank);
  std::fill(outer.outputs.begin() + std::ssize(outer.domain), outer.outputs.end(),
            OutputMap::constant(0));
  return schema.through(outer);
}

}  // namespace einkorn::arrays
