// Small arrays in memory, of which one file is replaced by the input.
#include <numeric>

#include "einkorn/array/open/open.h"
#include "fuzz/targets.h"

namespace einkorn::fuzz {
namespace {

using namespace arrays;

struct Sample {
  const char* spec;
  const char* key;  // If empty, the first that is not metadata.
};

constexpr const char* zarr3_shards = R"({"driver": "zarr3", "dtype": "uint16", "metadata": {
  "attributes": {"dimension_units": ["4 nm", null, null, 1]}, "dimension_names": ["x", null, "z", "c"],
  "codecs": [{"name": "transpose", "configuration": {"order": [1, 0, 2, 3]}},
    {"name": "sharding_indexed", "configuration": {"chunk_shape": [2, 2, 4, 1],
      "codecs": ["bytes", "zstd"], "index_codecs": ["bytes"]}}]}})";
constexpr const char* zarr3_nested =
    R"({"driver": "zarr3", "dtype": "uint8", "metadata": {"codecs": [
  {"name": "sharding_indexed", "configuration": {"chunk_shape": [4, 2, 4, 1], "index_location": "start",
    "index_codecs": ["bytes"], "codecs": [{"name": "sharding_indexed", "configuration": {
      "chunk_shape": [2, 2, 2, 1], "index_codecs": ["bytes"]}}]}}]}})";
constexpr const char* zarr3_records = R"({"driver": "zarr3", "field": "a", "metadata": {
  "data_type": {"name": "struct", "configuration": {"fields": [{"name": "a", "data_type": "int16"}]}},
  "codecs": [{"name": "bytes", "configuration": {"endian": "big"}}, "blosc", "crc32c"]}})";
constexpr const char* zarr3_text = R"({"driver": "zarr3", "dtype": "ustring"})";
constexpr const char* zarr2_filters =
    R"({"driver": "zarr", "metadata": {"dtype": ">f4", "order": "F",
  "fill_value": "NaN", "compressor": {"id": "lz4"}, "filters": [
    {"id": "fixedscaleoffset", "offset": 1, "scale": 2, "dtype": ">f4", "astype": "<i2"},
    {"id": "delta", "dtype": "<i2"}, {"id": "shuffle", "elementsize": 2}]}})";
constexpr const char* zarr2_records = R"({"driver": "zarr", "metadata": {
  "dtype": [["a", [["b", "<u2"]]]], "fill_value": "AQA=", "compressor": {"id": "zlib"}}})";
constexpr const char* n5_lz4 = R"({"driver": "n5", "dtype": "int32", "metadata": {
  "compression": {"type": "lz4"}, "axes": ["x", "y", "z", "c"], "units": ["m", "m", "m", ""]}})";
constexpr const char* n5_text =
    R"({"driver": "n5", "dtype": "ustring", "metadata": {"compression": {"type": "raw"}}})";
constexpr const char* volume_shards = R"({"driver": "neuroglancer_precomputed", "dtype": "uint8",
  "scale_metadata": {"chunk_size": [2, 2, 4], "encoding": "raw", "sharding": {
    "@type": "neuroglancer_uint64_sharded_v1", "hash": "murmurhash3_x86_128", "preshift_bits": 0,
    "minishard_bits": 1, "shard_bits": 0}}})";
constexpr const char* volume_segments_32 =
    R"({"driver": "neuroglancer_precomputed", "dtype": "uint32",
  "scale_metadata": {"encoding": "compressed_segmentation",
    "compressed_segmentation_block_size": [3, 2, 2]}})";
constexpr const char* volume_segments_64 =
    R"({"driver": "neuroglancer_precomputed", "dtype": "uint64",
  "scale_metadata": {"encoding": "compressed_segmentation",
    "compressed_segmentation_block_size": [8, 8, 8]}})";
constexpr const char* volume_png = R"({"driver": "neuroglancer_precomputed", "dtype": "uint16",
  "scale_metadata": {"encoding": "png"}})";
constexpr const char* volume_jpeg = R"({"driver": "neuroglancer_precomputed", "dtype": "uint8",
  "scale_metadata": {"encoding": "jpeg"}})";

struct Stored {
  Json driver;
  Array array;
  std::map<std::string, Buffer> files;
  std::string key;
  bool replaces_metadata = false;
};

Stored store_sample(const Sample& sample) {
  Json spec = parse_json(sample.spec);
  const Indices shape{4, 4, 4, 1};
  spec.update({{"kvstore", "memory://"}, {"create", true}});
  spec["schema"]["domain"]["shape"] = shape;
  const Array array = open(spec);
  const NdArray numbers = NdArray::allocate(DataType::named("uint8"), shape);
  std::iota(numbers.data(), numbers.data() + numbers.count(), 0);
  array.write(numbers.copy_as(array.dtype())).get();

  Stored stored{spec["driver"], array, {}, sample.key, *sample.key != 0};
  const KvStore folder = array.driver->kvstore().value();
  const std::string_view metadata = find_format(stored.driver.text())->metadata_key();
  for (const std::string& key : folder.list("", "")) {
    const ObjectPtr value = folder.open_value(key);
    stored.files[key] = value->read(0, value->size());
    if (stored.key.empty() && key != metadata) stored.key = key;
  }
  return stored;
}

// Metadata may rightly ask for gigabytes.
bool has_small_chunks(const Array& array) {
  auto bytes = static_cast<double>(array.dtype().size);
  for (const auto& size : array.schema().layout.write_chunk.shape) {
    bytes *= static_cast<double>(size.value.value_or(1));
  }
  return bytes < 100'000;
}

void use_corner(const Array& array) {
  IndexDomain corner = array.domain();
  for (std::size_t i = 0; i < corner.size(); ++i) {
    Interval& bounds = corner[i].bounds;
    corner[i] = {bounds.intersect({bounds.min, bounds.min + (i < 3 ? 2 : 0)})};
  }
  const Array part = array[IndexTransform::identity(corner)];
  part.write(part.read_now()).get();
}

void use_array(const Stored& stored, std::string_view replacement) {
  const KvStore folder = stored.array.driver->kvstore().value();
  for (const std::string& key : folder.list("", "")) {
    if (!stored.files.contains(key)) folder.store->remove(key, {});
  }
  for (const auto& [key, value] : stored.files) {
    const Buffer written = key == stored.key ? Buffer::copy_of(replacement) : value;
    folder.store->write(key, {&written, 1}, {});
  }
  // Opening takes most of the time, so it is repeated only for new metadata.
  if (!stored.replaces_metadata) return use_corner(stored.array);
  const Array array =
      open({{"driver", stored.driver}, {"kvstore", "memory://"}}, {.context = folder.context});
  dump_json(array.spec());
  if (has_small_chunks(array)) use_corner(array);
}

Target replacing(std::vector<Sample> samples) {
  const auto made = std::make_shared<std::vector<Stored>>();
  const auto all = [made, samples = std::move(samples)]() -> const std::vector<Stored>& {
    while (made->size() < samples.size()) made->push_back(store_sample(samples[made->size()]));
    return *made;
  };
  return {[all] {
            Seeds seeds;
            for (const Stored& each : all()) {
              seeds.push_back(with_choice(seeds.size(), each.files.at(each.key).view()));
            }
            return seeds;
          },
          [all](std::string_view input) {
            const Stored& stored = all()[take_choice(input, all().size())];
            use_array(stored, input);
          }};
}

}  // namespace

Targets array_targets() {
  return {{"array_metadata", replacing({{zarr3_shards, "zarr.json"},
                                        {zarr3_records, "zarr.json"},
                                        {zarr3_text, "zarr.json"},
                                        {zarr2_filters, ".zarray"},
                                        {zarr2_records, ".zarray"},
                                        {n5_lz4, "attributes.json"},
                                        {volume_shards, "info"},
                                        {volume_segments_32, "info"},
                                        {volume_png, "info"}})},
          {"shards", replacing({{zarr3_shards, ""}, {zarr3_nested, ""}, {volume_shards, ""}})},
          {"segmentation", replacing({{volume_segments_32, ""}, {volume_segments_64, ""}})},
          {"chunks", replacing({{zarr3_text, ""},
                                {zarr2_filters, ""},
                                {n5_lz4, ""},
                                {n5_text, ""},
                                {volume_png, ""},
                                {volume_jpeg, ""}})}};
}

}  // namespace einkorn::fuzz
