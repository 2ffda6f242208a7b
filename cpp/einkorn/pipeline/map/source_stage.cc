#include "einkorn/pipeline/map/source_stage.h"

#include <fmt/core.h>

#include "einkorn/base/error.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/pipeline/core/lent_file.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/map/block_shuffle.h"
#include "einkorn/pipeline/map/lengths.h"
#include "einkorn/pipeline/map/reindex.h"
#include "einkorn/store/waiting.h"

namespace einkorn {
namespace {

class RangeSource final : public Source {
 public:
  RangeSource(std::int64_t start, std::int64_t step, std::int64_t size)
      : start_(start), step_(step), size_(size) {}

  std::string name() const override { return "range"; }
  Needs needs() const override { return Needs::compute; }
  std::int64_t size() const override { return size_; }
  std::string locate(std::int64_t /*record*/) const override { return ""; }
  void read(std::span<RecordRead> reads) const override {
    for (const RecordRead& read : reads) {
      *read.value = at(read.record);
    }
  }

  Stacks stacks() const override { return Stacks::any; }
  std::optional<Element> read_stacked(std::span<const std::int64_t> records) const override {
    Tensor batch = Tensor::allocate(DType::int64, {std::ssize(records)});
    for (std::size_t i = 0; i < records.size(); ++i) batch.data<std::int64_t>()[i] = at(records[i]);
    return batch;
  }

 private:
  std::int64_t at(std::int64_t record) const {
    return static_cast<std::int64_t>(start_ + Index{record} * step_);
  }

  std::int64_t start_;
  std::int64_t step_;
  std::int64_t size_;
};

class SourceStage : public MapStage, public HasBlocks {
 public:
  SourceStage(SourcePtr source, std::int64_t size, std::string order)
      : MapStage({}, size, std::move(order)), source_(std::move(source)), name_(source_->name()) {
    traits_.needs = source_->needs();
    traits_.wants_long_runs = source_->wants_long_runs();
    traits_.is_remote = source_->is_remote();
    if (tokens_ != nullptr) traits_.lengths = KnownLengths::of_tokens;
    traits_.lends_files = files_ != nullptr;
    traits_.stacks = size > 0 && source_->stacks() != Stacks::none;
  }

  void digest_lengths(std::string& digests) const override { digests += tokens_->digest_lengths(); }

  void list_fingerprints(OrderLines& fingerprints) const override {
    fingerprints.emplace_back(source_->fingerprint());
  }

  void list_sources(std::vector<const Source*>& sources) const override {
    sources.push_back(source_.get());
  }

  std::vector<std::int64_t> block_starts() const override {
    const auto* blocks = dynamic_cast<const HasBlocks*>(source_.get());
    return blocks != nullptr ? blocks->block_starts() : std::vector<std::int64_t>();
  }

  std::optional<Element> read_stacked(Run members, const RunContext& context) const override {
    context.check_wanted();
    const double start = context.start_timing();
    const bool takes_any = source_->stacks() == Stacks::any;
    std::vector<std::int64_t> records(members.size());
    for (std::size_t i = 0; i < records.size(); ++i) {
      records[i] = split_epoch(members[i].index, size()).offset;
      if (!takes_any && i > 0 && records[i] != records[i - 1] + 1) return std::nullopt;
      members[i].origin = {source_.get(), records[i]};
    }
    std::optional<Element> stacked = source_->read_stacked(records);
    if (stacked)
      context.record_stacked(name_, source_->needs(), start, *stacked, std::ssize(members));
    return stacked;
  }

 protected:
  void read_run(Run run, RunContext& context) const override {
    for (Item& item : run) item.index = split_epoch(item.index, size()).offset;
    context.measures ? tokens_->measure(run) : read_records(run, context);
  }

  // Each item that has not failed has a record's number as its index.
  void read_records(Run run, const RunContext& context) const {
    context.check_wanted();
    const Needs needs = source_->needs();
    if (needs == Needs::interpreter) lock_interpreter();
    if (needs == Needs::blocking) unlock_interpreter();
    const double start = context.start_timing();
    std::vector<RecordRead> reads;
    reads.reserve(run.size());
    for (Item& item : run) {
      if (item.error) continue;
      item.origin = {source_.get(), static_cast<std::int64_t>(item.index)};
      reads.push_back({item.origin.record, &item.value, &item.error});
    }
    // A native source's wait for a server ends with the task.
    const CancellationScope stop(
        [abandoned = needs == Needs::interpreter ? nullptr : context.abandoned] {
          return abandoned != nullptr && *abandoned;
        });
    context.wants_lent_files ? files_->lend(reads) : source_->read_until(reads, context.abandoned);
    std::int64_t errors = 0;
    for (Item& item : run) {
      if (!item.error || item.origin.source == nullptr) continue;
      // A native source names the record itself.
      if (needs == Needs::interpreter) context.fail(item, item.error, name_);
      item.origin = {};
      ++errors;
    }
    context.record(name_, needs, start, run, errors);
  }

  SourcePtr source_;
  std::string name_;
  const HasTokens* tokens_ = dynamic_cast<const HasTokens*>(source_.get());
  const LendsFiles* files_ = dynamic_cast<const LendsFiles*>(source_.get());
};

class SamplerChooser final : public RecordChooser {
 public:
  explicit SamplerChooser(const Sampler& sampler) : sampler_(sampler) {}

  Needs needs() const override { return Needs::compute; }
  std::string text() const override { return sampler_.text(); }

  void choose(Run run, RunContext& /*context*/) const override {
    std::vector<std::uint64_t> records(run.size());
    for (std::size_t i = 0; i < run.size(); ++i)
      records[i] = static_cast<std::uint64_t>(run[i].index);
    sampler_.find_records(records);
    for (std::size_t i = 0; i < run.size(); ++i) {
      const auto position = static_cast<std::int64_t>(run[i].index);
      run[i].metadata = std::make_unique<RecordMetadata>(RecordMetadata{
          position, static_cast<std::int64_t>(records[i]), sampler_.generator(position), {}});
    }
  }

 private:
  Sampler sampler_;
};

class SampledStage final : public SourceStage {
 public:
  SampledStage(const SourcePtr& source, std::shared_ptr<const RecordChooser> chooser,
               std::int64_t positions, const Shard& shard)
      : SourceStage(
            source, shard.share_of(positions),
            fmt::format("{} for shard {}/{} of {} positions, on a source of {}", chooser->text(),
                        shard.index, shard.count, positions, source->size())),
        chooser_(std::move(chooser)),
        shard_(shard) {
    traits_.needs = std::max(traits_.needs, chooser_->needs());
    traits_.same_each_epoch = false;
    traits_.lengths = KnownLengths::none;
    traits_.stacks = false;
  }

  std::vector<std::int64_t> block_starts() const override { return {}; }

 private:
  void read_run(Run run, RunContext& context) const override {
    for (Item& item : run) item.index = item.index * shard_.count + shard_.index;
    chooser_->choose(run, context);
    for (Item& item : run) {
      if (item.error) continue;
      if (source_->size() > 0) {
        item.index = split_epoch(item.metadata->record_key.value_or(0), source_->size()).offset;
      } else {
        item.fail(std::make_exception_ptr(OutOfRangeError("DataLoader: the source is empty")),
                  name_);
      }
    }
    read_records(run, context);
  }

  std::shared_ptr<const RecordChooser> chooser_;
  Shard shard_;
};

}  // namespace

MapStagePtr source_stage(SourcePtr source) {
  const std::int64_t size = source->size();
  return std::make_shared<SourceStage>(std::move(source), size,
                                       fmt::format("source(length={})", size));
}

SourcePtr make_range_source(std::int64_t start, std::int64_t stop, std::int64_t step) {
  return std::make_shared<RangeSource>(start, step, range_size(start, stop, step));
}

std::shared_ptr<const RecordChooser> make_chooser(const Sampler& sampler) {
  return std::make_shared<SamplerChooser>(sampler);
}

MapStagePtr sampled_stage(SourcePtr source, std::shared_ptr<const RecordChooser> chooser,
                          std::int64_t positions, const Shard& shard) {
  return std::make_shared<SampledStage>(source, std::move(chooser), positions, shard);
}

namespace {

StageDefinition first_map_stage(std::string name, std::vector<Parameter> parameters,
                                StageDefinition::Builder build) {
  return map_stage(std::move(name), std::move(parameters), std::move(build))
      .reading(StageDefinition::Input::nothing);
}

MapStagePtr build_source(StageArguments& given) {
  return source_stage(given.object("source")->source);
}

MapStagePtr build_range(StageArguments& given) {
  return source_stage(make_range_source(given.get<std::int64_t>("start"),
                                        given.get<std::int64_t>("stop"),
                                        given.get<std::int64_t>("step")));
}

const Registered map_source =
    first_map_stage("source", {object("source", Holds::source)}, build_source)
        .with(StageDefinition::lazy)
        .printed_as("SourceMapDataset(source={source.__class__.__name__})");
const Registered map_range =
    first_map_stage(
        "range", {integer("start").by_default(0), integer("stop"), integer("step").by_default(1)},
        build_range)
        .printed_as("RangeMapDataset(start={start}, stop={stop}, step={step})");
// A user's own dataset, which a saved pipeline only names.
const Registered map_placeholder = first_map_stage("placeholder", {text("name")}, nullptr);
// What one shard of a DataLoader reads.
const Registered map_sampled =
    first_map_stage("sampled",
                    {object("source", Holds::source), object("sampler", Holds::unsaved),
                     keywords("shard_options", shard_parameters())},
                    nullptr)
        .with(StageDefinition::lazy | StageDefinition::internal);

}  // namespace
}  // namespace einkorn
