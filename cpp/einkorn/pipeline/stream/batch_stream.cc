#include "einkorn/pipeline/stream/batch_stream.h"

#include "einkorn/pipeline/graph/planner.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/stream/replayed_stream.h"

namespace einkorn {
namespace {

class BatchStream final : public Stream {
 public:
  BatchStream(StreamPtr parent, const StreamContext& context, std::int64_t size,
              bool drop_remainder, const BatchForm& form)
      : parent_(std::move(parent)),
        statistics_(context.statistics),
        size_(size),
        drop_remainder_(drop_remainder),
        form_(form) {}

  bool next(Item& item) override {
    if (members_.empty()) {
      parent_.release();
      if (form_.is_plain() && parent_.next_stacked(item))
        return std::exchange(item.rows, 0) == size_ || !drop_remainder_;
    }
    while (std::ssize(members_) < size_) {
      if (members_.empty()) parent_.hold(parent_.mark());
      Item member;
      if (!parent_.next(member)) break;
      if (member.error) {
        if (members_.empty()) parent_.release();
        item = std::move(member);
        return true;
      }
      members_.push_back(std::move(member));
    }
    const bool gives_batch =
        std::ssize(members_) == size_ || (!members_.empty() && !drop_remainder_);
    if (gives_batch) {
      item = make_batch(members_, nullptr, form_, RunContext{&counted_});
      item.locate_error();
      statistics_->absorb(counted_);
    }
    members_.clear();
    parent_.release();
    return gives_batch;
  }

  State state() override { return parent_.state(); }

  void restore(const State& state) override {
    members_.clear();
    parent_.restore(state);
  }

  void start() override { parent_.start(); }
  void close() override { parent_.close(); }

 private:
  ReplayedStream parent_;
  std::shared_ptr<Statistics> statistics_;
  std::int64_t size_;
  bool drop_remainder_;
  BatchForm form_;
  std::vector<Item> members_;
  LocalStatistics counted_;
};

}  // namespace

StreamStagePtr batch_stage(const StreamStagePtr& parent, std::int64_t batch_size,
                           bool drop_remainder, const BatchForm& form) {
  const StreamStagePtr told = !form.is_plain() ? parent : expect_batches(parent, batch_size);
  return make_stream_stage(
      {.parents = {told},
       .open = opening_over<BatchStream>(told, batch_size, drop_remainder, form),
       .wrapping = StateWrapping{.inputs_per_element = batch_size}});
}

namespace {

StreamStagePtr build_stream_batch(StageArguments& given) {
  const bool has_function = given.object("batch_fn") != nullptr;
  const StreamStagePtr batches =
      batch_stage(given.stream(), given.get<std::int64_t>("batch_size"),
                  given.get<bool>("drop_remainder"), BatchForm::of(given));
  return has_function ? step_stage(batches, given.step("batch_fn")) : batches;
}

const Registered stream_batch =
    stream_stage("batch", batch_parameters(), build_stream_batch)
        .with(StageDefinition::lazy)
        .printed_as("BatchIterDataset(batch_size={batch_size}, drop_remainder={drop_remainder})");

}  // namespace
}  // namespace einkorn
