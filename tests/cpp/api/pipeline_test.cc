#include <doctest/doctest.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "einkorn/einkorn.h"

namespace einkorn {
namespace {

using Numbers = std::vector<std::int64_t>;

std::int64_t number_in(const Element& element) { return *element.get<std::int64_t>(); }

// All the numbers in the elements, which are numbers or arrays of them.
Numbers numbers_of(const Dataset& dataset) {
  Numbers all;
  for (Element& element : dataset) {
    for (const std::int64_t number : values_of<std::int64_t>(element)) all.push_back(number);
  }
  return all;
}

struct AddConstant : Map {
  explicit AddConstant(Parameters& parameters) : amount(parameters.get<int>("amount", 1)) {}
  Element map(Element element, OpContext& /*context*/) const override {
    return number_in(element) + amount;
  }
  int amount;
};

TEST_CASE("documents are packed and mixed in phases from C++") {
  const Tensor lengths = make_tensor<std::int64_t>({3}, {2, 0, 3});
  const MapDataset documents = MapDataset::range(3).map([=](const Element& element) {
    const std::int64_t number = number_in(element);
    const std::int64_t length = lengths.data<std::int64_t>()[number];
    return make_dict({{"tokens", make_tensor({length}, Numbers(length, number + 1))}});
  });
  CHECK(std::ranges::equal(values_of<std::int64_t>(documents.measure_lengths()), Numbers{2, 0, 3}));
  const MapDataset mix = MapDataset::mix_in_phases(
      {{"joined", documents.pack(3)},
       {"whole", documents.with_lengths(sources::tensors(lengths)).pack(3, {.whole = true})}},
      {{0, {{"joined", 1}}}, {2, {{"whole", 1}}}});
  CHECK(numbers_of(mix.slice(0, 4).map([](Element row) { return row.as_dict().at("tokens"); })) ==
        Numbers{1, 1, 3, 3, 3, 0, 3, 3, 3, 1, 1, 0});
}

// The expected values are what Python gives for the same calls.
TEST_CASE("a pipeline that is built in C++ has Python's order and seeds") {
  CHECK(numbers_of(MapDataset::range(6).shuffle(0).batch(4)) == Numbers{0, 4, 1, 2, 5, 3});
  CHECK(numbers_of(MapDataset::range(6).seed(7).repeat(1).shuffle()) == Numbers{1, 3, 0, 4, 2, 5});
  CHECK(numbers_of(MapDataset::range(6).to_iter_dataset().shuffle(4, 1)) ==
        Numbers{0, 3, 2, 1, 5, 4});
  CHECK_THROWS_AS(MapDataset::range(6).shuffle(), InvalidArgumentError);
}

TEST_CASE("datasets are cut and joined") {
  const MapDataset ten = MapDataset::range(10);
  CHECK(numbers_of(ten.slice(-2, {}, -3)) == Numbers{8, 5, 2});
  CHECK(numbers_of(ten.shard({1, 4, true})) == Numbers{1, 5});
  CHECK(numbers_of(MapDataset::concatenate({ten.gather({7}), ten.slice({}, 2)})) ==
        Numbers{7, 0, 1});
  CHECK(numbers_of(MapDataset::mix({ten.gather({9, 8}), ten})) == Numbers{9, 0, 8, 1});
  CHECK(ten.split({0.3, 0.7})[1].size() == 7);
  CHECK(number_in(ten[13]) == 3);

  const IterDataset three = ten.to_iter_dataset().limit(3);
  CHECK(numbers_of(IterDataset::interleave({three.limit(1), three}, 2)) == Numbers{0, 0, 1, 2});
  CHECK(numbers_of(IterDataset::zip({three, three.batch(2).unbatch().cache()})
                       .limit(1)
                       .repeat(2)
                       .map([](Element pair) { return pair.get<List>()->values[1]; })) ==
        Numbers{0, 0});
}

TEST_CASE("functions map, filter and flat-map, and an error belongs to its element") {
  const IterDataset dataset = MapDataset::range(5)
                                  .filter([](Element x) { return number_in(x) != 1; })
                                  .map_with_index([](std::int64_t index, Element x) -> Element {
                                    return 10 * index + number_in(x);
                                  })
                                  .to_iter_dataset()
                                  .flat_map([](Element x) {
                                    if (number_in(x) == 33) throw std::runtime_error("unlucky");
                                    return std::vector{x, x};
                                  });
  CHECK(numbers_of(dataset.ignore_errors()) == Numbers{0, 0, 22, 22, 44, 44});
  CHECK_THROWS_WITH_AS(numbers_of(dataset), doctest::Contains("unlucky"), InvalidArgumentError);
  CHECK_THROWS_WITH_AS(dumps(dataset), doctest::Contains("the stage flat_map"), UnsupportedError);
}

TEST_CASE("a state is restored at every position") {
  const MapDataset dataset = MapDataset::range(7).random_map(
      [](Element /*x*/, Random& random) -> Element { return random.below(1000); }, 3);
  const Numbers all = numbers_of(dataset);
  DatasetIterator leader = dataset.iterator();
  for (const std::int64_t expected : all) {
    DatasetIterator follower = dataset.iterator();
    follower.set_state(leader.get_state());
    CHECK(number_in(follower.next().value()) == expected);
    leader.next();
  }
  CHECK(leader.stats().at(0).count == 7);
  CHECK_THROWS_AS(leader.set_state("{\"next_index\""), CorruptDataError);
  CHECK_THROWS_AS(leader.set_state(MapDataset::range(9).iterator().get_state()),
                  InvalidArgumentError);
  CHECK(!leader.next());
}

TEST_CASE("no function runs once its iterator is gone") {
  std::atomic<int> running = 0;
  const MapDataset dataset = MapDataset::range(1000).map([&](Element x) {
    ++running;
    std::this_thread::sleep_for(std::chrono::milliseconds(number_in(x) == 0 ? 20 : 400));
    --running;
    return x;
  });
  {
    DatasetIterator iterator = dataset.to_iter_dataset().prefetch(2).iterator();
    iterator.next();
    while (running == 0) std::this_thread::yield();
  }
  CHECK(running == 0);
}

TEST_CASE("a transform that is called by hand draws as it does in a pipeline") {
  const Tensor images = make_tensor<std::int64_t>(
      {8, 1, 2}, Numbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
  const Transform flip = load_transform(dumps(ops::random_flip()));
  const MapDataset flipped = MapDataset::source(sources::tensors(images)).random_map(flip, 5);
  for (int i = 0; i < 8; ++i) {
    CHECK(flip(images.row(i), 5, i).as_tensor().buffer.view() ==
          flipped[i].as_tensor().buffer.view());
  }
  CHECK_THROWS_AS(flip(images.row(0)), InvalidArgumentError);
  CHECK_THROWS_AS(flipped.map(flip), WrongTypeError);
}

TEST_CASE("a registered transform and a placeholder are saved and bound") {
  register_transform<AddConstant>("AddConstant");
  CHECK_THROWS_AS(register_transform<AddConstant>("AddConstant"), AlreadyExistsError);
  const std::string added =
      dumps(MapDataset::range(2).map(make_op("AddConstant", make_dict({{"amount", 5}}))));
  CHECK(numbers_of(load_map_dataset(added)) == Numbers{5, 6});
  CHECK_THROWS_AS(load_transform(added), WrongTypeError);

  const auto source = [](const Numbers& values) {
    return sources::tensors(make_tensor({std::ssize(values)}, values), "labels");
  };
  const std::string text = dumps(MapDataset::source(source({1, 2})).slice({}, {}, -1));
  CHECK(numbers_of(load_iter_dataset(text, LoadOptions().bind("labels", source({7, 8, 9})))) ==
        Numbers{9, 8, 7});
  CHECK_THROWS_AS(load_iter_dataset(text), MissingKeyError);
  CHECK_THROWS_AS(
      dumps(MapDataset::zip({MapDataset::source(source({1})), MapDataset::source(source({2}))})),
      InvalidArgumentError);
}

TEST_CASE("documents are packed") {
  const IterDataset documents = MapDataset::range(1, 4).to_iter_dataset().map([](Element x) {
    return make_dict({{"t", make_tensor({number_in(x)}, Numbers(number_in(x), number_in(x)))}});
  });
  const auto tokens = [](Element row) { return row.as_dict().at("t"); };
  const Dict lengths = make_dict({{"t", 4}});
  CHECK(numbers_of(documents.concat_then_split(lengths).map(tokens)) ==
        Numbers{1, 2, 2, 3, 3, 3, 0, 0});
  CHECK(numbers_of(documents.first_fit_pack(lengths, 1).map(tokens)) ==
        Numbers{1, 2, 2, 0, 3, 3, 3, 0});
}

}  // namespace
}  // namespace einkorn
