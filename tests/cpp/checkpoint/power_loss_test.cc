// A save is stopped at each of its changes to a disk, which then also loses power.
#include <doctest/doctest.h>

#include <cstring>

#include "einkorn/checkpoint/safetensors/publish.h"
#include "store/journal/model_disk.h"

namespace einkorn::checkpoint {
namespace {

constexpr int no_model = 0;
// The first is large enough to be written directly.
const std::vector<Indices> model_shapes = {{257, 4096}, {5}, {3}};

// Each byte of a model is its number.
arrays::NdArray filled_with(int model, const Indices& shape) {
  arrays::NdArray array = arrays::NdArray::allocate({}, shape);
  std::memset(array.data(), model, array.count());
  return array;
}

KvStore place_on(const ModelDisk& disk, const std::string& name) {
  return KvStore::open({{"driver", "file"}, {"path", disk.root() + name}}, nullptr);
}

void save_own(const KvStore& place, int model) {
  const auto snapshot = std::make_shared<Snapshot>(0, 1);
  for (std::size_t i = 0; i < model_shapes.size(); ++i) {
    const Indices& shape = model_shapes[i];
    snapshot->add_array("leaf", std::to_string(i), {}, shape, {{box_of_shape(shape), {}}});
    snapshot->give_shard(i, 0, filled_with(model, shape), false);
  }
  save(place, snapshot, {}, {.overwrite = true}).get();
}

void save_tensors(const KvStore& place, int model, std::uint64_t max_file_bytes) {
  const auto tensors = std::make_shared<safetensors::Tensors>(0, 1, max_file_bytes);
  for (std::size_t i = 0; i < model_shapes.size(); ++i) {
    const Indices& shape = model_shapes[i];
    tensors->add_array("leaf", std::to_string(i), "uint8", shape, {{box_of_shape(shape), {}}},
                       false);
    tensors->give_shard(i, 0, filled_with(model, shape), false);
  }
  safetensors::publish(place, tensors, {}, {.overwrite = true}).get();
}

int model_at(const KvStore& place) {
  const ReaderPtr reader = find_checkpoint(place).reader;
  if (!reader) return no_model;
  REQUIRE(reader->leaves().arrays.size() == model_shapes.size());
  std::vector<Region> regions;
  for (const Indices& shape : model_shapes)
    regions.push_back({regions.size(), box_of_shape(shape)});
  const std::vector<arrays::NdArray> results = reader->describing({0, 1, 2})->read_regions(regions);
  const int model = results[0].data()[0];
  REQUIRE(model != no_model);
  for (const arrays::NdArray& result : results) {
    REQUIRE((result.buffer.view() == filled_with(model, result.shape).buffer.view()));
  }
  return model;
}

using SaveModel = std::function<void(const KvStore&, int)>;

// Returns the models that were found after a stop.
std::set<int> stop_everywhere(const std::string& name, const SaveModel& first,
                              const SaveModel& second) {
  std::mt19937 random(1);
  std::set<int> found;
  for (int change = 0, is_stopped = 1; is_stopped != 0; ++change) {
    CAPTURE(change);
    ModelDisk disk;
    if (first) first(place_on(disk, name), 1);
    bool is_acknowledged = false;
    is_stopped = disk.crash_at(change,
                               [&] {
                                 second(place_on(disk, name), 2);
                                 is_acknowledged = true;
                               })
                     ? 1
                     : 0;
    found.insert(model_at(place_on(disk, name)));
    disk.lose_power(is_stopped != 0 ? 0.5 : 0, random);
    const int model = model_at(place_on(disk, name));
    found.insert(model);
    CHECK((model == 2 || !is_acknowledged));
  }
  return found;
}

SaveModel in_files_of(std::uint64_t bytes) {
  return [bytes](const KvStore& place, int model) { save_tensors(place, model, bytes); };
}

TEST_CASE("a checkpoint is whole or absent, and stays once it is acknowledged") {
  CHECK(stop_everywhere("run/step/", nullptr, save_own) == std::set{no_model, 2});
  CHECK(stop_everywhere("step/", save_own, save_own) == std::set{1, 2});
}

TEST_CASE("a safetensors file is replaced in one step") {
  const SaveModel save_file = in_files_of(UINT64_MAX);
  CHECK(stop_everywhere("new/w.safetensors", save_file, save_file) == std::set{1, 2});
}

TEST_CASE("a folder of safetensors is never a mix of two models") {
  const SaveModel one = in_files_of(UINT64_MAX);
  CHECK(stop_everywhere("model/", in_files_of(1), in_files_of(1)) == std::set{no_model, 1, 2});
  CHECK(stop_everywhere("model/", one, in_files_of(8)) == std::set{no_model, 1, 2});
  CHECK(stop_everywhere("model/", in_files_of(8), one) == std::set{no_model, 1, 2});
}

}  // namespace
}  // namespace einkorn::checkpoint
