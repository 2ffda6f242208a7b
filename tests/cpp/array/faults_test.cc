// Each allocation, start of a thread and file call of a run of writes is made to fail in turn.
#include <doctest/doctest.h>

#include <algorithm>

#include <cerrno>
#include <set>

#include "base/shortage.h"
#include "einkorn/array/core/batch.h"
#include "einkorn/array/open/open.h"
#include "store/journal/model_disk.h"

namespace einkorn::arrays {
namespace {

constexpr Index side = 6;

class WriteRun {
 public:
  explicit WriteRun(const std::string& url)
      : first_(create(url + "a/", 2)),
        second_(create(url + "b/", side)),
        middle_(first_[IndexTransform::identity(domain_of_box({{1, 4}}))]),
        buffer_(NdArray::allocate(DataType::of(DType::uint8), {})) {}

  // Returns what is wrong after `with_fault` has run the writes, or nothing.
  std::string check(const std::function<void(const std::function<void()>&)>& with_fault) {
    for (const Array* array : {&first_, &second_}) write(*array, 1).get();
    futures_.clear();
    futures_.reserve(8);
    with_fault([this] { run(); });
    std::vector<bool> done;
    for (const auto& future : futures_) {
      done.push_back(future && !future->error());
      if (!future || !future->error()) continue;
      try {
        future->value();
      } catch (const Error&) {
        continue;
      } catch (const std::bad_alloc&) {
        continue;
      } catch (const std::exception& error) {
        return std::string("an error has no type: ") + error.what();
      }
    }
    failures_ += static_cast<int>(std::ranges::count(done, false));
    return find_loss(done);
  }

  // The same for a commit to both arrays, which must be whole, and be there if it succeeded.
  std::string check_commit(const std::function<void(const std::function<void()>&)>& with_fault) {
    for (const Array* array : {&first_, &second_}) write(*array, 1).get();
    const auto transaction = std::make_shared<Transaction>(TransactionOptions{.atomic = true});
    const Array bound[] = {first_.with_transaction(transaction),
                           second_.with_transaction(transaction)};
    bool is_stored = false;
    with_fault([&] {
      try {
        for (const Array& array : bound) write(array, 2).get();
        transaction->commit().get();
        is_stored = true;
      } catch (const std::exception&) {
        ++failures_;
      }
    });
    std::set<int> values;
    for (const Array* array : {&first_, &second_}) {
      const NdArray stored = array->read_now();
      values.insert(stored.data(), stored.data() + side);
    }
    if (values.size() > 1) return "the commit is torn";
    return is_stored && !values.contains(2) ? "the commit is lost" : "";
  }

  int failures() const { return failures_; }

 private:
  Array create(const std::string& url, Index shard) const {
    const Json layout = {{"read_chunk", {{"shape", {2}}}}, {"write_chunk", {{"shape", {shard}}}}};
    const Json schema = {
        {"dtype", "uint8"}, {"domain", {{"shape", {side}}}}, {"chunk_layout", layout}};
    return open({{"driver", "zarr3"},
                 {"kvstore", url},
                 {"create", true},
                 {"open", true},
                 {"schema", schema}},
                {.context = context_});
  }

  Future<Done> write(const Array& array, std::uint8_t value) const {
    *buffer_.data() = value;
    return array.write(buffer_);
  }

  template <typename Begin>
  void step(Begin begin) {
    try {
      futures_.push_back(begin().state());
    } catch (const std::bad_alloc&) {
      futures_.push_back(nullptr);
    }
  }

  void run() {
    step([&] { return write(first_, 2); });
    step([&] { return second_.write(first_); });
    step([&] { return write(middle_, 3); });
    step([&] { return Batch().read(second_); });
    for (const auto& future : futures_) {
      if (future) future->wait();
    }
  }

  // An element has the value of the last write that succeeded, or of a later one that failed.
  std::string find_loss(const std::vector<bool>& done) const {
    const NdArray first = first_.read_now();
    const NdArray second = second_.read_now();
    for (Index i = 0; i < side; ++i) {
      std::set<int> allowed = done[0] ? std::set{2} : std::set{1, 2};
      std::set<int> copied = allowed;
      if (!done[1]) copied.insert(1);
      if (i >= 1 && i <= 4 && done[2]) allowed.clear();
      if (i >= 1 && i <= 4) allowed.insert(3);
      if (!allowed.contains(first.data()[i])) return "a write is lost or out of order";
      if (!copied.contains(second.data()[i])) return "the copy is lost or out of order";
    }
    return "";
  }

  ContextPtr context_ = std::make_shared<Context>(Json{{"file_io_sync", false}}, nullptr);
  Array first_;
  Array second_;
  Array middle_;
  NdArray buffer_;
  std::vector<std::shared_ptr<FutureState>> futures_;
  int failures_ = 0;
};

TEST_CASE("writes lose nothing whichever allocation fails" * doctest::skip(!can_cause_shortage())) {
  const ModelDisk disk;
  const std::string folder = "file://" + disk.root();
  // The model's own allocations are not under test.
  replace_file_calls(nullptr);
  for (const std::string& url : {std::string("memory://"), folder}) {
    WriteRun run(url);
    bool has_failed = true;
    for (long number = 0; has_failed; ++number) {
      CAPTURE(number);
      REQUIRE(run.check([&](const auto& work) { has_failed = fail_allocation(number, work); }) ==
              "");
    }
    CHECK(run.failures() > 100);
  }
}

TEST_CASE("a commit is whole whichever allocation fails" * doctest::skip(!can_cause_shortage())) {
  const ModelDisk disk;
  replace_file_calls(nullptr);
  for (const std::string& url : {std::string("memory://"), "file://" + disk.root()}) {
    WriteRun run(url);
    bool has_failed = true;
    for (long number = 0; has_failed; ++number) {
      CAPTURE(number);
      REQUIRE(run.check_commit(
                  [&](const auto& work) { has_failed = fail_allocation(number, work); }) == "");
    }
    CHECK(run.failures() > 100);
  }
}

TEST_CASE("writes all land whichever threads cannot start" * doctest::skip(!can_cause_shortage())) {
  const ModelDisk disk;
  replace_file_calls(nullptr);
  constexpr int not_reached = 2;
  for (const bool lasting : {false, true}) {
    long number = 0;
    for (int code = 0; code != not_reached; ++number) {
      code = in_new_process([&] {
        WriteRun run("file://" + disk.root());
        std::string fault;
        // The run's first writes would leave idle threads.
        const bool has_failed = fail_thread_start(
            number, lasting, [&] { fault = run.check([](const auto& work) { work(); }); });
        if (!fault.empty() || run.failures() > 0) return 1;
        return has_failed ? 0 : not_reached;
      });
      CAPTURE(number);
      REQUIRE((code == 0 || code == not_reached));
    }
    CHECK(number > 2);
  }
}

TEST_CASE("writes lose nothing whichever file call fails") {
  ModelDisk disk;
  WriteRun run("file://" + disk.root());
  for (const int code : {EIO, EMFILE}) {
    const int failures = run.failures();
    bool has_failed = true;
    for (int number = 0; has_failed; ++number) {
      CAPTURE(number);
      REQUIRE(run.check([&](const auto& work) { has_failed = disk.fail_at(number, code, work); }) ==
              "");
    }
    CHECK(run.failures() > failures);
  }
}

}  // namespace
}  // namespace einkorn::arrays
