#include "einkorn/einkorn.h"
#include "einkorn/saving/saved_file.h"
#include "fuzz/targets.h"

namespace einkorn::fuzz {
namespace {

// Between them, each kind of saved state.
const std::vector<IterDataset>& sample_streams() {
  static const auto* streams = [] {
    const auto stream = [](const MapDataset& dataset) {
      return dataset.to_iter_dataset(ReadOptions::inline_reads());
    };
    const IterDataset numbers = stream(MapDataset::range(20).shuffle(1));
    const IterDataset documents = stream(MapDataset::range(1, 30).map([](Element x) {
      const std::int64_t length = *x.get<std::int64_t>() % 5 + 1;
      return make_dict({{"t", make_tensor({length}, std::vector<std::int64_t>(length, 1))}});
    }));
    const Dict lengths = make_dict({{"t", 8}});
    return new std::vector{
        numbers.batch(3).unbatch().shuffle(4, 1).limit(15).repeat(2),
        IterDataset::mix({numbers, IterDataset::interleave({numbers, numbers, numbers}, 2)},
                         {1, 2}),
        IterDataset::zip(
            {numbers.cache(), numbers.flat_map([](Element x) { return std::vector{x, x}; })},
            false),
        numbers.random_map([](Element, Random& random) -> Element { return random.below(9); }, 1),
        documents.first_fit_pack(lengths, 3),
        documents.concat_then_split(lengths)};
  }();
  return *streams;
}

Seeds state_seeds() {
  Seeds seeds;
  for (const IterDataset& stream : sample_streams()) {
    DatasetIterator iterator = stream.iterator();
    for (int i = 0; i < 5; ++i) iterator.next();
    seeds.push_back(with_choice(seeds.size(), iterator.get_state()));
  }
  return seeds;
}

void restore_state(std::string_view input) {
  DatasetIterator iterator =
      sample_streams()[take_choice(input, sample_streams().size())].iterator();
  iterator.set_state(input, false);
  for (int i = 0; i < 4; ++i) iterator.next();
  iterator.get_state();
}

Seeds pipeline_seeds() {
  const MapDataset numbers = MapDataset::range(2, 90, 3).seed(1);
  const MapDataset images =
      MapDataset::source(sources::tensors(make_tensor({2}, std::vector<std::int64_t>{1, 2})))
          .apply({ops::parse_example(), ops::decode_image(3, {"a"}), ops::resize({4, 5}, {"a"})})
          .random_map(ops::random_resized_crop({2, 2}), 1);
  const IterDataset stream = numbers.shuffle().slice(1, {}, 2).repeat(2).to_iter_dataset();
  return {dumps(images.batch(2)),
          dumps(MapDataset::mix({numbers.gather({1}), numbers.block_shuffle(1, 2, 4)}, {1, 2})),
          dumps(IterDataset::interleave({stream.shuffle(3), stream.limit(4).prefetch(2)}, 2)),
          dumps(stream.first_fit_pack(make_dict({{"t", 4}}), 2).ignore_errors()),
          dumps(Transform(ops::compose({ops::normalize({1}, {2}), ops::one_hot(3), ops::pad(4),
                                        ops::random_crop({1, 1}), ops::rename({{"a", "b"}})})))};
}

}  // namespace

Targets pipeline_targets() {
  const auto check_file = [](std::string_view input) {
    describe_in_full(read_saved_file(input, {}, Mode::check));
  };
  return {{"state", {state_seeds, restore_state}}, {"pipeline", {pipeline_seeds, check_file}}};
}

}  // namespace einkorn::fuzz
