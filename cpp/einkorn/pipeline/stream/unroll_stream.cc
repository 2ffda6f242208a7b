#include "einkorn/pipeline/stream/unroll_stream.h"

#include "einkorn/base/error.h"
#include "einkorn/pipeline/core/stack.h"
#include "einkorn/pipeline/graph/planner.h"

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

}  // namespace

StreamStagePtr flat_map_stage(const StreamStagePtr& parent, Step step, std::int64_t fan_out) {
  step.takes_none = true;
  return stage_over<UnrollStream>(step_stage(parent, std::move(step)), "", &flat_mapping, fan_out);
}

StreamStagePtr unbatch_stage(const StreamStagePtr& parent) {
  return stage_over<UnrollStream>(parent, "", &unbatching, 1);
}

}  // namespace einkorn
