// Element-wise work: the maps, filters and error handlers between two stages that reorder or group.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "einkorn/pipeline/core/op.h"
#include "einkorn/pipeline/core/run_context.h"
#include "einkorn/pipeline/order/seed_walk.h"
#include "einkorn/pipeline/state/order_stamp.h"

namespace einkorn {

// A second base of a map of the library's own, for which a call is dear however few its elements.
class RunOp {
 public:
  virtual ~RunOp() = default;
  // As Op::apply for each. It sets the error of one that fails, and throws only for an interrupt.
  virtual void apply_to_all(std::span<Element* const> elements,
                            std::span<std::exception_ptr> errors) const = 0;
};

struct Step {
  enum class Kind : std::uint8_t {
    map,
    filter,         // The op calls StepContext::drop.
    ignore_errors,  // It has no op.
    drop_nones,     // It has no op.
  };
  // What the op takes from its item besides the value.
  enum class Uses : std::uint8_t {
    nothing,
    index,
    index_generator,   // Philox with `key`, and the index in the last word of its counter.
    record_generator,  // The one in the item's metadata.
  };

  bool depends_on_index() const { return uses == Uses::index || uses == Uses::index_generator; }
  // Appends what saved states record of it, if anything.
  void describe_order(OrderLines& lines) const {
    if (!seed.empty()) lines.emplace_back("random_map(seed=" + seed + ")");
  }
  bool calls_interpreter() const { return op && op->needs() == Needs::interpreter; }

  Kind kind = Kind::map;
  OpPtr op{};
  Uses uses = Uses::nothing;
  PhiloxKey key{};
  // In a random-access dataset None means "dropped". In a stream it is a value like any other.
  bool in_stream = false;
  bool takes_none = false;  // Otherwise a None passes by the op.
  bool by_place = false;    // Its index is the item's place, from make_placed_stream.
  std::string seed{};       // In decimal, if it has one.
  Element for_workers{};    // What the interpreter needs to make the step again in another process.
};

// The step for an op in its role, or without an op the one that ignores errors. A random op that
// has no seed draws from its record's generator.
Step make_step(OpPtr op, const std::optional<Seed>& seed, bool takes_none);

// The context that ops get in a pipeline. Ops of the interpreter use what it adds to OpContext.
class StepContext final : public OpContext, Random {
 public:
  StepContext(std::span<const Step> members, Item& item, int first_result, std::uint64_t salt)
      : members_(members), item_(item), next_result_(first_result), salt_(salt) {}

  Random& random(std::size_t member) override;
  Tensor allocate(DType dtype, const Shape& shape) override;

  Index index() const { return item_.index; }
  // The state to draw from and to leave advanced, or null if the record has none of ours.
  Philox* philox(std::size_t member);
  RecordMetadata* metadata() const { return item_.metadata.get(); }
  void drop() override { dropped_ = true; }
  bool dropped() const { return dropped_; }

 private:
  std::uint64_t next() override { return drawing_->next(); }

  std::span<const Step> members_;
  Item& item_;
  int next_result_;  // Negative if the op's results do not go into the batch.
  std::uint64_t salt_;
  bool dropped_ = false;
  std::optional<Philox> own_;
  std::size_t own_member_ = 0;
  Philox* drawing_ = nullptr;
};

// Opens the run's opaque values under one hold of the interpreter's lock, for native ops to work
// on.
void open_values(Run run, std::string_view stage, const RunContext& context);

// Steps, planned: adjacent ops are fused, and those that can are told to write into the batch.
class StepChain {
 public:
  StepChain() = default;
  explicit StepChain(std::vector<Step> steps);

  const std::vector<Step>& steps() const { return steps_; }
  Needs needs() const;
  bool wants_long_runs() const;
  bool takes_batches() const { return takes_batches_; }
  // The same steps, and then `step`.
  StepChain then(Step step) const;

  void apply(Run run, RunContext& context) const;
  // The same, counting in `progress`. After an interrupt, that says where to go on.
  void apply(Run run, RunContext& context, std::size_t& progress) const;
  // As Op::apply_to_batch.
  void apply_to_batch(Element& batch, std::int64_t members, const RunContext& context) const;

 private:
  struct Planned {
    OpPtr op;
    std::string name;
    std::size_t first = 0;
    std::size_t count = 1;
    int first_result = -1;
  };

  void fuse_ops();
  void choose_batch_writers();
  void apply_op(const Planned& planned, Run run, RunContext& context) const;

  std::vector<Step> steps_;
  std::vector<Planned> plan_;
  bool takes_batches_ = true;
};

}  // namespace einkorn
