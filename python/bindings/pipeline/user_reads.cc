#include "bindings/pipeline/user_reads.h"

#include <fmt/core.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "bindings/convert.h"
#include "bindings/errors.h"
#include "bindings/pipeline/generators.h"
#include "einkorn/base/error.h"

namespace einkorn::python {
namespace {

// One index to read, and where its result goes.
struct PythonRead {
  Index index;
  Element* value;
  std::exception_ptr* error;
};

class PythonReader {
 public:
  explicit PythonReader(nb::handle reader)
      : name(nb::cast<std::string>(reader.attr("name"))),
        size(nb::cast<std::int64_t>(reader.attr("size"))),
        takes_runs(!reader.attr("get_many").is_none()),
        reader_(reader) {}

  void read(std::span<const PythonRead> reads, const std::atomic<bool>* abandoned) const {
    in_python([&] {
      const nb::object reader = reader_.get();
      if (takes_runs && read_at_once(reader.attr("get_many"), reads)) return;
      const nb::object get_one = reader.attr("get_one");
      for (const PythonRead& read : reads) {
        RunContext{.abandoned = abandoned}.check_wanted();
        try {
          *read.value = wrap(call(get_one, {index_to_python(read.index).ptr()}));
        } catch (...) {
          *read.error = capture_error();
          // Ctrl-C must not wait for the rest of the run.
          if (abandoned == nullptr && is_interrupt(*read.error)) return;
        }
      }
    });
  }

  Element enter() const {
    return in_python([&] { return wrap(call_method(reader_.get(), "enter")); });
  }

  std::string fingerprint() const {
    return in_python(
        [&] { return nb::cast<std::string>(call_method(reader_.get(), "fingerprint")); });
  }

  const std::string name;
  const std::int64_t size;
  const bool takes_runs;

 private:
  // If this fails, reading one at a time shows which elements the error belongs to.
  bool read_at_once(const nb::object& get_many, std::span<const PythonRead> reads) const {
    nb::list indices;
    for (const PythonRead& read : reads) indices.append(index_to_python(read.index));
    try {
      const auto values = nb::borrow<nb::list>(call(get_many, {indices.ptr()}));
      for (std::size_t i = 0; i < reads.size(); ++i) *reads[i].value = wrap(values[i]);
      return true;
    } catch (...) {
      if (is_interrupt(capture_error())) throw;
      return false;
    }
  }

  Reference reader_;
};

class PythonSource final : public Source {
 public:
  explicit PythonSource(nb::handle reader) : reader_(reader) {}

  std::string name() const override { return reader_.name; }
  Needs needs() const override { return Needs::interpreter; }
  std::int64_t size() const override { return reader_.size; }
  std::string fingerprint() const override { return reader_.fingerprint(); }
  bool wants_long_runs() const override { return reader_.takes_runs; }
  std::string locate(std::int64_t record) const override {
    return fmt::format("record {} of {}", record, reader_.name);
  }
  std::shared_ptr<const void> enter() const override {
    return std::make_shared<Element>(reader_.enter());
  }

  void read(std::span<RecordRead> reads) const override { read_until(reads, nullptr); }

  void read_until(std::span<RecordRead> reads, const std::atomic<bool>* abandoned) const override {
    std::vector<PythonRead> own;
    own.reserve(reads.size());
    for (const RecordRead& read : reads) own.push_back({read.record, read.value, read.error});
    reader_.read(own, abandoned);
  }

 private:
  PythonReader reader_;
};

// Returns how many failed.
std::int64_t read_items(const PythonReader& reader, Run run, const RunContext& context) {
  std::vector<PythonRead> reads;
  reads.reserve(run.size());
  for (Item& item : run) reads.push_back({item.index, &item.value, &item.error});
  reader.read(reads, context.abandoned);
  return std::ranges::count_if(run, [&](Item& item) {
    if (item.error) context.fail(item, item.error, reader.name);
    return static_cast<bool>(item.error);
  });
}

// The user's stage whose `__getitem__` this thread is running, and what its parents are to get.
struct ReadUnderWay {
  const MapStage* stage = nullptr;
  Reseeding reseeding{};
};
thread_local ReadUnderWay read_under_way;

class UserStage final : public MapStage {
 public:
  UserStage(const PythonReader& reader, std::vector<MapStagePtr> parents)
      : MapStage(std::move(parents), reader.size, fmt::format("custom(length={})", reader.size)),
        reader_(reader) {
    traits_ = {.needs = Needs::interpreter,
               .filters = traits_.filters,
               .same_each_epoch = false,
               .wants_long_runs = reader.takes_runs,
               .is_remote = traits_.is_remote,
               .seeds = traits_.seeds,
               .nesting = traits_.nesting};
  }

 private:
  void read_run(Run run, RunContext& context) const override {
    lock_interpreter();
    const double start = context.start_timing();
    struct Scope {
      ~Scope() { read_under_way = outer; }
      ReadUnderWay outer;
    } const scope{std::exchange(read_under_way, {this, context.reseeding})};
    const std::int64_t errors = read_items(reader_, run, context);
    context.record(reader_.name, Needs::interpreter, start, run, errors);
  }

  PythonReader reader_;
};

class PythonChooser final : public RecordChooser {
 public:
  explicit PythonChooser(nb::handle reader)
      : reader_(reader), text_(nb::cast<std::string>(reader.attr("order"))) {}

  Needs needs() const override { return Needs::interpreter; }
  std::string text() const override { return text_; }

  void choose(Run run, RunContext& context) const override {
    read_items(reader_, run, context);
    for (Item& item : run) {
      if (item.error) continue;
      try {
        item.metadata = in_python([&] { return metadata_from_python(to_python(item.value)); });
        if (!item.metadata->record_key)
          throw InvalidArgumentError("DataLoader: the sampler gave no record_key");
        item.value = {};
      } catch (...) {
        context.fail(item, reader_.name);
      }
    }
  }

 private:
  PythonReader reader_;
  std::string text_;
};

// A user's stage calls a parent that is the user's too without the library.
std::optional<Reseeding> find_reseeding(const MapStage& wanted, const MapStage& reader,
                                        const Reseeding& reseeding) {
  for (const MapStagePtr& parent : reader.parents()) {
    const Reseeding passed = reader.size() < parent->size() ? reseeding.under_part() : reseeding;
    if (parent.get() == &wanted) return passed;
    if (dynamic_cast<const UserStage*>(parent.get()) == nullptr) continue;
    if (const auto found = find_reseeding(wanted, *parent, passed)) return found;
  }
  return std::nullopt;
}

}  // namespace

Reseeding inherited_reseeding(const MapStage& stage) {
  const auto [reader, reseeding] = read_under_way;
  if (reseeding == Reseeding()) return {};
  return find_reseeding(stage, *reader, reseeding).value_or(Reseeding());
}

SourcePtr make_python_source(nb::handle reader) { return std::make_shared<PythonSource>(reader); }

MapStagePtr make_user_stage(nb::handle reader, std::vector<MapStagePtr> parents) {
  return std::make_shared<UserStage>(PythonReader(reader), std::move(parents));
}

std::shared_ptr<const RecordChooser> make_python_chooser(nb::handle reader) {
  return std::make_shared<PythonChooser>(reader);
}

}  // namespace einkorn::python
