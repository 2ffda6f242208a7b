// Stages that turn each element into several: the outputs of a flat map, or the rows of a batch.
#include "einkorn/base/error.h"
#include "einkorn/pipeline/core/stack.h"
#include "einkorn/pipeline/graph/planner.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/stream/batch_stream.h"

namespace einkorn {
namespace {

struct Unrolling {
  StateForm form;
  const char* place_key;
  bool takes_batches;
};
const Unrolling flat_mapping{
    {"flat_map", {"parent", "next_index_in_buffer"}}, "next_index_in_buffer", false};
const Unrolling unbatching{{"unbatch", {"parent", "batch_idx"}}, "batch_idx", true};

class UnrollStream final : public ChainedStream {
 public:
  UnrollStream(StreamPtr parent, const StreamContext& /*context*/, const Unrolling* kind,
               std::int64_t fan_out)
      : ChainedStream(std::move(parent)), kind_(*kind), fan_out_(fan_out) {}

  bool next(Item& item) override {
    while (!before_input_ || place_ >= std::ssize(outputs())) {
      if (before_input_) place_ = 0;
      before_input_.reset();
      State before = parent_->state();
      input_ = Item();
      const bool more = parent_->next(input_);
      if (more && !input_.error) take_apart();
      if (!more || input_.error) {
        place_ = 0;
        item = std::move(input_);
        if (more) item.extent = std::max(item.extent, ErrorExtent::outputs);
        return more;
      }
      before_input_ = std::move(before);
    }
    item.value = std::move(outputs()[static_cast<std::size_t>(place_)]);
    item.origin = input_.origin;
    if (input_.metadata) {
      item.metadata = std::make_unique<RecordMetadata>();
      item.metadata->index = capped_size(Index{input_.metadata->index} * fan_out_ + place_);
    }
    ++place_;
    return true;
  }

  State state() override {
    return kind_.form.make(before_input_ ? *before_input_ : parent_->state(), place_);
  }

  void restore(const State& state) override {
    place_ = kind_.form.integer(state, kind_.place_key);
    before_input_.reset();
    parent_->restore(kind_.form.field(state, "parent"));
  }

 private:
  std::vector<Element>& outputs() { return input_.value.get<List>()->values; }

  void take_apart() {
    try {
      if (kind_.takes_batches) input_.value = unstack(std::move(input_.value));
      // A flat-map's list is opaque if it has come from another process.
      input_.value.open();
    } catch (...) {
      input_.fail(capture_error(), kind_.takes_batches ? "unbatch" : "flat_map");
    }
  }

  const Unrolling& kind_;
  std::int64_t fan_out_;
  Item input_;
  std::optional<State> before_input_;  // Set while input_ is valid.
  std::int64_t place_ = 0;
};

StreamStagePtr unroll(const StreamStagePtr& parent, const Unrolling& kind, std::int64_t fan_out) {
  return make_stream_stage({{parent}, opening_over<UnrollStream>(parent, &kind, fan_out)});
}

// In a DataLoader, output k of the record at index i gets the index i * fan_out + k, and no
// generator.
StreamStagePtr build_stream_flat_map(StageArguments& given) {
  return unroll(step_stage(given.stream(), given.step("transform", true)), flat_mapping,
                given.get<std::int64_t>("fan_out", 1));
}

StreamStagePtr build_unbatch(StageArguments& given) {
  return unroll(given.stream(), unbatching, 1);
}

StreamStagePtr build_rebatch(StageArguments& given) {
  return batch_stage(build_unbatch(given), given.get<std::int64_t>("batch_size"),
                     given.get<bool>("drop_remainder"), {});
}

const Registered stream_flat_map =
    stream_stage("flat_map",
                 {transform(Role::flat_map), integer("fan_out").by_default(1).internal()},
                 build_stream_flat_map)
        .with(StageDefinition::lazy)
        .printed_as("FlatMapIterDataset(transform={transform})");
const Registered unbatch = stream_stage("unbatch", {}, build_unbatch).with(StageDefinition::lazy);
const Registered rebatch =
    stream_stage("rebatch",
                 {integer("batch_size").at_least(1), flag("drop_remainder").by_default(false)},
                 build_rebatch)
        .with(StageDefinition::lazy)
        .printed_as("RebatchIterDataset(batch_size={batch_size}, drop_remainder={drop_remainder})");

}  // namespace
}  // namespace einkorn
