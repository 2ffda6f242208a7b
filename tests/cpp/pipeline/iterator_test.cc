// Whole pipelines with no Python.
#include "einkorn/pipeline/graph/iterator.h"

#include <doctest/doctest.h>

#include "einkorn/base/values.h"
#include "einkorn/pipeline/core/user_op.h"
#include "einkorn/pipeline/execution/transform_stage.h"

#include <mutex>
#include <set>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/graph/planner.h"
#include "einkorn/pipeline/map/batch_stage.h"
#include "einkorn/pipeline/map/reindex.h"
#include "einkorn/pipeline/map/source_stage.h"
#include "einkorn/pipeline/stream/batch_stream.h"
#include "einkorn/pipeline/stream/prefetch_stream.h"

namespace einkorn {
namespace {

// Turns an integer into a tensor of it and a random number, and fails on multiples of `failing`.
class Draw final : public Op {
 public:
  explicit Draw(std::int64_t failing) : failing_(failing) {}

  std::string name() const override { return "Draw"; }
  bool is_random() const override { return true; }
  std::vector<std::string> replaced_keys() const override { return {""}; }

  void apply(Element& element, OpContext& context) const override {
    const std::int64_t value = *element.get<std::int64_t>();
    if (value % failing_ == failing_ - 1) throw CorruptDataError("Draw: a bad element");
    const Tensor pair = context.allocate(DType::int64, {2});
    pair.data<std::int64_t>()[0] = value;
    pair.data<std::int64_t>()[1] = context.random(0).below(1000);
    element = pair;
    const std::lock_guard lock(mutex);
    written.insert(pair.buffer.data());
  }

  mutable std::mutex mutex;
  mutable std::set<const void*> written;

 private:
  std::int64_t failing_;
};

MapStagePtr drawn(const OpPtr& op, std::int64_t size) {
  return transform_stage(shuffle_stage(source_stage(make_range_source(0, size, 1)), 42),
                         {.op = op, .uses = Step::Uses::index_generator, .key = {1, 2}});
}

// A batch's values, or nothing for an error.
using Outcome = std::vector<std::int64_t>;

std::vector<Outcome> drain(Iterator& iterator, std::vector<State>* states = nullptr) {
  std::vector<Outcome> outcomes;
  while (true) {
    if (states != nullptr) states->push_back(iterator.state());
    try {
      const auto item = iterator.next();
      if (!item) return outcomes;
      const Tensor& batch = *item->value.get<Tensor>();
      outcomes.emplace_back(batch.data<std::int64_t>(),
                            batch.data<std::int64_t>() + batch.shape.count());
    } catch (const CorruptDataError&) {
      outcomes.emplace_back();
    }
  }
}

TEST_CASE("threads change neither the data nor where a state resumes") {
  const auto build = [](const ReadOptions& options) {
    return batch_stage(iterate_stage(drawn(std::make_shared<Draw>(97), 1000), options, false, {}),
                       16, false, {});
  };
  Iterator reference(build(ReadOptions::inline_reads()), {}, true);
  std::vector<State> states;
  const auto expected = drain(reference, &states);
  REQUIRE(expected.size() == 62 + 10);

  for (const auto& stage :
       {build({}), build({1, 1}), prefetch_stage(build({.buffer_bytes = 1}), 3)}) {
    Iterator iterator(stage, {}, true);
    for (std::size_t position = 0; position < states.size(); ++position) {
      iterator.restore(states[position], true);
      CHECK(drain(iterator) ==
            std::vector(expected.begin() + static_cast<std::ptrdiff_t>(position), expected.end()));
    }
  }
}

TEST_CASE("the last op writes straight into the batch") {
  const auto op = std::make_shared<Draw>(1000);
  const MapStagePtr elements = drawn(op, 64);
  for (const auto& stage : {batch_stage(iterate_stage(elements, {}, false, {}), 64, false, {}),
                            iterate_stage(batch_stage(elements, 64, false, {}), {}, false, {})}) {
    op->written.clear();
    const Item batch = Iterator(stage, {}, true).next().value_or(Item());
    std::set<const void*> rows;
    for (std::int64_t row = 0; row < 64; ++row)
      rows.insert(batch.value.get<Tensor>()->row(row).buffer.data());
    CHECK(op->written == rows);
  }
}

TEST_CASE("a closed iterator refuses to move, and still gives its state") {
  Iterator iterator(iterate_stage(source_stage(make_range_source(5, 14, 1)), {}, false, {}), {},
                    false);
  CHECK(*iterator.next().value_or(Item()).value.get<std::int64_t>() == 5);
  iterator.close();
  CHECK_THROWS_AS(iterator.next(), CancelledError);
  CHECK(*iterator.state().as_dict().at("next_index").get<std::int64_t>() == 1);
}

// Says how it was read: a batch that it stacks is only the number of its first record.
class Columns final : public Source {
 public:
  std::string name() const override { return "Columns"; }
  Needs needs() const override { return Needs::compute; }
  std::int64_t size() const override { return 20; }
  std::string locate(std::int64_t /*record*/) const override { return ""; }

  void read(std::span<RecordRead> reads) const override {
    for (const RecordRead& read : reads) *read.value = read.record;
  }

  Stacks stacks() const override { return Stacks::neighbours; }
  std::optional<Element> read_stacked(std::span<const std::int64_t> records) const override {
    return Element(records[0]);
  }
};

// It says that it takes batches, but gives one number for whatever it gets.
class CountValues final : public Map {
 public:
  bool takes_batches() const override { return true; }
  Element map(Element element, OpContext& /*context*/) const override {
    return make_tensor<std::int64_t>({1}, {element.as_tensor().shape.count()});
  }
};

TEST_CASE("an op that changes the size of a batch gets the members one by one") {
  const MapStagePtr counts = transform_stage(source_stage(make_range_source(0, 3, 1)),
                                             make_step(std::make_shared<CountValues>(), {}, false));
  Element batch = read_element(*batch_stage(counts, 3, true, {}), 0);
  CHECK(std::ranges::equal(values_of<std::int64_t>(batch), std::vector<std::int64_t>{1, 1, 1}));
}

TEST_CASE("a source stacks the batches whose records stay neighbours through slice and repeat") {
  const auto stacked_from = [](const MapStagePtr& stage) {
    const MapStagePtr batches = batch_stage(stage, 4, true, {});
    std::vector<std::int64_t> firsts;
    for (std::int64_t i = 0; i < batches->size(); ++i) {
      const Element batch = read_element(*batches, i);
      firsts.push_back(batch.get<Tensor>() != nullptr ? -1 : *batch.get<std::int64_t>());
    }
    return firsts;
  };
  const MapStagePtr source = source_stage(std::make_shared<Columns>());
  for (const bool reseeds : {false, true}) {
    CHECK(stacked_from(repeat_stage(slice_stage(source, 3, 1, 10, false), 2, reseeds)) ==
          std::vector<std::int64_t>{3, 7, -1, 5, 9});
  }
  CHECK(stacked_from(slice_stage(source, 0, 2, 8, false)) == std::vector<std::int64_t>{-1, -1});
}

}  // namespace
}  // namespace einkorn
