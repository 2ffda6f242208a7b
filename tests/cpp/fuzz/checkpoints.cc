#include <algorithm>

#include "einkorn/checkpoint/boxes.h"
#include "einkorn/checkpoint/orbax/tree_metadata.h"
#include "einkorn/checkpoint/safetensors/folder.h"
#include "einkorn/checkpoint/safetensors/header.h"
#include "einkorn/codec/bytes.h"
#include "einkorn/codec/checksum.h"
#include "einkorn/store/memory_object.h"
#include "einkorn/store/ocdbt/format.h"
#include "fuzz/targets.h"

namespace einkorn::fuzz {
namespace {

using arrays::KvStore;

Seeds safetensors_seeds() {
  namespace format = checkpoint::safetensors;
  std::vector<format::TensorEntry> tensors = {{"a.b", DType::bfloat16, {2, 3}},
                                              {"packed", DType::float4_e2m1fn, {2, 3}},
                                              {"empty", DType::float64, {0, 4}},
                                              {"scalar", DType::int32, {}}};
  return {with_choice(0, format::lay_out(tensors, {{"format", "pt"}}) + std::string(19, 'x')),
          with_choice(
              1, format::encode_index({{"a.b", "model-00001-of-00002.safetensors"}}, 4).view())};
}

void read_safetensors(std::string_view input) {
  if (take_choice(input, 2) == 1) {
    checkpoint::safetensors::parse_index(*make_memory_object(Buffer::copy_of(input)), "index");
    return;
  }
  const KvStore file = KvStore::open("memory://a.safetensors", nullptr);
  file.write_value("", Buffer::copy_of(input), std::nullopt);
  const checkpoint::ReaderPtr reader = checkpoint::find_checkpoint(file).reader;
  std::vector<checkpoint::Region> regions;
  for (const checkpoint::ArrayLeaf& leaf : reader->leaves().arrays) {
    arrays::Box box = checkpoint::box_of_shape(leaf.shape);
    if (!box.empty()) box.back().min = box.back().size() / 2;
    regions.push_back({regions.size(), box});
  }
  reader->read_regions(regions);
}

Seeds orbax_seeds() {
  return {R"({"tree_metadata": {
      "a": {"key_metadata": [{"key": "a", "key_type": 2}, {"key": "0", "key_type": 1}],
            "value_metadata": {"value_type": "jax.Array"}},
      "b": {"key_metadata": [{"key": "a", "key_type": 2}, {"key": "1", "key_type": 1}],
            "value_metadata": {"value_type": "Tuple"}}}})"};
}

void read_orbax_tree(std::string_view input) {
  checkpoint::orbax::parse_tree(parse_json(input), "tree",
                                [](const auto& leaf) { return Json(leaf.name); });
}

// An input is the bodies of a root, of what that leads to, of a version node and of a manifest,
// each after its length. They lack their frames, whose checksums would stop every mutation.
constexpr std::size_t frame_room = 512;
constexpr std::string_view ocdbt_magics[] = {"\x0c\xdb\x20\xde", "\x0c\xdb\x20\xde",
                                             "\x0c\xdb\x12\x34", "\x0c\xdb\x3a\x2a"};

Seeds ocdbt_seeds() {
  using namespace ocdbt;
  const Config config{.arity_log2 = 1, .zstd_level = std::nullopt};
  const auto file = std::make_shared<DataFile>(DataFile{"d"});
  const std::string leaf = encode_node(
      {0, {{"a", {nullptr, 0, 2}, Buffer::copy_of("in")}, {"ab", {file, 3, 9}}}}, config);
  const std::string root =
      encode_node({1, {{"ka", {file, frame_room, leaf.size()}, {}, 1}}}, config);
  const Version second{2, 0, {file, frame_room, leaf.size()}, {}, 2};
  const std::string history = encode_version_node({{{1, {file, 0, 0}, 1, 1, 0}}, {}}, 1, config);
  const Version latest{3, 1, {file, 0, root.size()}, {}, 3};
  const VersionLink link{1, {file, 2 * frame_room, history.size()}, 1, 1, 1};
  std::string seed;
  for (const std::string& frame :
       {root, leaf, history, encode_manifest({config, {{link}, {second, latest}}})}) {
    seed += static_cast<char>(frame.size() - 17);
    seed += frame.substr(13, frame.size() - 17);
  }
  return {seed};
}

void read_ocdbt(std::string_view input) {
  const KvStore base = KvStore::open("memory://", nullptr);
  ByteReader reader(input);
  std::string data;
  std::string frame;
  for (const std::string_view magic : ocdbt_magics) {
    data += frame;
    data.resize(data.empty() ? 0 : (data.size() / frame_room + 1) * frame_room);
    const std::string_view body = reader.take(reader.byte());
    frame = magic;
    append_little<std::uint64_t>(frame, body.size() + 17);
    frame.append(1, '\0').append(body);
    append_little(frame, crc32c(frame));
  }
  base.write_value("d", Buffer::copy_of(data), std::nullopt);
  base.write_value("manifest.ocdbt", Buffer::copy_of(frame), std::nullopt);
  const KvStore store = KvStore::open("memory://|ocdbt:", base.context);
  for (const std::string& key : store.list("", "")) {
    if (const ObjectPtr value = store.open_value(key))
      value->read(0, std::min<std::uint64_t>(value->size(), 64));
  }
  KvStore::open("memory://|ocdbt:@v2/", base.context).list("", "");
  // The second commit moves the manifest's versions into the nodes of its history.
  for (const char* key : {"kb", "a"}) store.write_value(key, Buffer::copy_of("new"), std::nullopt);
}

}  // namespace

Targets checkpoint_targets() {
  return {{"ocdbt", {ocdbt_seeds, read_ocdbt}},
          {"orbax_tree", {orbax_seeds, read_orbax_tree}},
          {"safetensors", {safetensors_seeds, read_safetensors}}};
}

}  // namespace einkorn::fuzz
