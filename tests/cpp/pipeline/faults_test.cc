// Each allocation and start of a thread of a running pipeline is made to fail in turn.
#include <doctest/doctest.h>

#include "base/shortage.h"
#include "einkorn/pipeline.h"

namespace einkorn {
namespace {

using Row = std::vector<std::int64_t>;

Row row_of(Element element) {
  const Tensor tensor = element.as_tensor();
  return {tensor.data<std::int64_t>(), tensor.data<std::int64_t>() + tensor.shape.count()};
}

std::vector<IterDataset> pipelines_to_fail() {
  const MapDataset numbers = MapDataset::range(12).shuffle(1).map(ops::one_hot(12, DType::int64));
  const IterDataset stream = numbers.to_iter_dataset();
  const auto unchanged = [](Element element) { return element; };
  return {
      stream.batch(5),
      numbers.ignore_errors().map(unchanged).to_iter_dataset(ReadOptions::inline_reads()),
      stream.shuffle(5, 1).map(ops::cast(DType::int64)).limit(9).batch(2).prefetch(2),
      IterDataset::interleave({stream.limit(2), stream.limit(3), stream.limit(1)}, 2).repeat(2),
      IterDataset::mix({stream.batch(3).unbatch(), stream.cache()}).limit(7),
  };
}

// Reads to the end as a job would that restarts from its last state after a fault. Each call of
// `with_fault` may fail one allocation.
class RestartingJob {
 public:
  explicit RestartingJob(IterDataset dataset) : dataset_(std::move(dataset)) {
    DatasetIterator iterator = dataset_.iterator();
    do {
      states_.push_back(iterator.get_state());
      const std::optional<Element> element = iterator.next();
      if (!element) break;
      expected_.push_back(row_of(*element));
    } while (true);
  }

  // Returns what is wrong with a run under `with_fault`, or nothing.
  std::string check(const std::function<void(const std::function<void()>&)>& with_fault) {
    std::vector<Element> received;
    received.reserve(expected_.size() + 1);
    std::optional<DatasetIterator> iterator;
    bool has_failed = false;
    with_fault([&] {
      try {
        iterator.emplace(dataset_.iterator());
        while (std::optional<Element> element = iterator->next()) {
          received.push_back(std::move(*element));
        }
      } catch (const LimitExceededError&) {
        has_failed = true;
      } catch (const std::bad_alloc&) {
        has_failed = true;
      }
    });
    failures_ += has_failed ? 1 : 0;
    std::vector<Row> rows;
    for (const Element& element : received) rows.push_back(row_of(element));
    if (has_failed && rows.size() < states_.size()) {
      if (!iterator) iterator.emplace(dataset_.iterator());
      iterator->set_state(states_[rows.size()]);
      while (const std::optional<Element> element = iterator->next())
        rows.push_back(row_of(*element));
    }
    return rows == expected_ ? "" : "the elements differ";
  }

  int failures() const { return failures_; }

 private:
  IterDataset dataset_;
  std::vector<Row> expected_;
  std::vector<std::string> states_;
  int failures_ = 0;
};

TEST_CASE("a pipeline loses nothing whichever allocation fails" *
          doctest::skip(!can_cause_shortage())) {
  int pipeline = 0;
  for (const IterDataset& dataset : pipelines_to_fail()) {
    ++pipeline;
    CAPTURE(pipeline);
    RestartingJob job(dataset);
    bool has_failed = true;
    for (long number = 0; has_failed; ++number) {
      CAPTURE(number);
      REQUIRE(job.check([&](const auto& work) { has_failed = fail_allocation(number, work); }) ==
              "");
    }
    CHECK(job.failures() > 20);
  }
}

TEST_CASE("a pipeline loses nothing whichever threads cannot start" *
          doctest::skip(!can_cause_shortage())) {
  constexpr int not_reached = 2;
  long failed_starts = 0;
  for (const IterDataset& dataset : pipelines_to_fail()) {
    RestartingJob job(dataset);
    for (const bool lasting : {false, true}) {
      for (int code = 0, number = 0; code != not_reached; ++number) {
        code = in_new_process([&] {
          bool has_failed = false;
          const std::string fault = job.check(
              [&](const auto& work) { has_failed = fail_thread_start(number, lasting, work); });
          if (!fault.empty()) return 1;
          return has_failed ? 0 : not_reached;
        });
        CAPTURE(number);
        REQUIRE((code == 0 || code == not_reached));
        failed_starts += code == 0 ? 1 : 0;
      }
    }
  }
  CHECK(failed_starts >= 8);
}

}  // namespace
}  // namespace einkorn
