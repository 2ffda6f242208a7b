#include "einkorn/pipeline/core/step.h"

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/pipeline/core/fusion.h"
#include "einkorn/pipeline/core/stack.h"

namespace einkorn {
namespace {

bool is_native_map(const Step& step) {
  return step.kind == Step::Kind::map && step.op->needs() != Needs::interpreter;
}

void drop_item(Item& item, const Step& step, std::size_t number) {
  item.value = {};
  if (step.in_stream) item.dropped_by = static_cast<std::int32_t>(number) + 1;
}

void ignore_errors(Run run, const Step& step, std::size_t number, const RunContext& context) {
  std::int64_t ignored = 0;
  for (Item& item : run) {
    if (item.is_live() && !item.value.is_none()) item.was_sound = true;
    if (!item.error || !item.may_be_ignored()) continue;
    item.ignored = std::exchange(item.error, nullptr);
    drop_item(item, step, number);
    ++ignored;
  }
  if (context.counted == nullptr) return;
  StageCounts& counts = context.counted->row("ignore_errors", Needs::compute);
  counts.ignored_errors += ignored;
  counts.elements += std::ssize(run) - ignored;
}

// Returns how many failed.
std::int64_t apply_to_run(const RunOp& op, std::string_view name, Run run,
                          const RunContext& context) {
  context.check_wanted();
  std::vector<Item*> items;
  std::vector<Element*> elements;
  for (Item& item : run) {
    if (!item.is_live() || item.value.is_none()) continue;
    items.push_back(&item);
    elements.push_back(&item.value);
  }
  std::vector<std::exception_ptr> errors(items.size());
  op.apply_to_all(elements, errors);
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (errors[i]) context.fail(*items[i], errors[i], name);
  }
  return std::ssize(errors) - std::ranges::count(errors, std::exception_ptr());
}

}  // namespace

Step make_step(OpPtr op, const std::optional<Seed>& seed, bool takes_none) {
  if (!op) return {.kind = Step::Kind::ignore_errors};
  const Role role = op->role();
  Step step{.op = std::move(op), .takes_none = takes_none};
  if (role == Role::filter) step.kind = Step::Kind::filter;
  if (role == Role::map_with_index) step.uses = Step::Uses::index;
  if (role != Role::random_map) return step;
  step.uses = seed ? Step::Uses::index_generator : Step::Uses::record_generator;
  if (seed) {
    step.key = hashed_key(seed->words);
    step.seed = seed->text;
  }
  return step;
}

void open_values(Run run, std::string_view stage, const RunContext& context) {
  for (Item& item : run) {
    if (item.value.get<OpaquePtr>() == nullptr) continue;
    try {
      item.value.open();
    } catch (...) {
      context.fail(item, stage);
    }
  }
}

Philox* StepContext::philox(std::size_t member) {
  const Step& step = members_[member];
  if (step.uses == Step::Uses::record_generator) {
    return item_.metadata && item_.metadata->philox ? &*item_.metadata->philox : nullptr;
  }
  if (!own_ || own_member_ != member) {
    if (item_.index < 0 || item_.index >> 64 != 0) {
      throw OutOfRangeError("random_map: the index must be from 0 to 2^64 - 1");
    }
    own_ = Philox{{salted(step.key[0], salt_), step.key[1]},
                  {0, 0, 0, static_cast<std::uint64_t>(item_.index)}};
    own_member_ = member;
  }
  return &*own_;
}

Random& StepContext::random(std::size_t member) {
  drawing_ = philox(member);
  if (drawing_ != nullptr) return *this;
  if (item_.metadata && item_.metadata->users_generator) return *item_.metadata->users_generator;
  throw InvalidArgumentError(members_[member].op->name() +
                             ": the record has no random generator; give the sampler a seed");
}

Tensor StepContext::allocate(DType dtype, const Shape& shape) {
  if (next_result_ < 0 || item_.slot.batch == nullptr) return Tensor::allocate(dtype, shape);
  return item_.slot.batch->take(next_result_++, item_.slot.position, dtype, shape);
}

StepChain::StepChain(std::vector<Step> steps) : steps_(std::move(steps)) {
  fuse_ops();
  choose_batch_writers();
  takes_batches_ = std::ranges::all_of(plan_, [&](const Planned& planned) {
    return planned.op ? planned.op->role() == Role::map && planned.op->takes_batches()
                      : steps_[planned.first].kind == Step::Kind::drop_nones;
  });
}

void StepChain::fuse_ops() {
  for (std::size_t first = 0; first < steps_.size();) {
    std::vector<OpPtr> ops;
    for (std::size_t i = first; i < steps_.size() && is_native_map(steps_[i]); ++i) {
      ops.push_back(steps_[i].op);
    }
    for (const Fusion& fusion :
         ops.empty() ? std::vector<Fusion>{{steps_[first].op, 1}} : fuse_chain(ops)) {
      std::string name;
      for (std::size_t i = first; fusion.op && i < first + fusion.count; ++i) {
        name += (i == first ? "" : " + ") + steps_[i].op->name();
      }
      plan_.push_back({fusion.op, name, first, fusion.count});
      first += fusion.count;
    }
  }
}

void StepChain::choose_batch_writers() {
  constexpr int results_per_op = 1 << 16;
  std::vector<std::string> replaced_later;
  int writers = 0;
  for (auto planned = plan_.rbegin(); planned != plan_.rend(); ++planned) {
    if (!planned->op) continue;
    if (planned->op->needs() == Needs::interpreter) return;
    const auto keys = planned->op->replaced_keys();
    const bool is_last = std::ranges::any_of(keys, [&](const std::string& key) {
      return std::ranges::none_of(replaced_later, [&](const std::string& later) {
        return later == key || later.empty() || key.empty();
      });
    });
    if (is_last) planned->first_result = results_per_op * writers++;
    replaced_later.insert(replaced_later.end(), keys.begin(), keys.end());
  }
}

Needs StepChain::needs() const {
  Needs most = Needs::compute;
  for (const Step& step : steps_) {
    if (step.op) most = std::max(most, step.op->needs());
  }
  return most;
}

bool StepChain::wants_long_runs() const {
  return std::ranges::any_of(steps_, [](const Step& step) {
    return dynamic_cast<const RunOp*>(step.op.get()) != nullptr;
  });
}

StepChain StepChain::then(Step step) const {
  std::vector<Step> steps = steps_;
  steps.push_back(std::move(step));
  return StepChain(std::move(steps));
}

void StepChain::apply(Run run, RunContext& context) const {
  std::size_t progress = 0;
  apply(run, context, progress);
}

void StepChain::apply(Run run, RunContext& context, std::size_t& progress) const {
  for (; progress < plan_.size(); ++progress) {
    const Planned& planned = plan_[progress];
    const Step& step = steps_[planned.first];
    if (step.kind == Step::Kind::ignore_errors) {
      ignore_errors(run, step, planned.first, context);
    } else if (step.kind == Step::Kind::drop_nones) {
      for (Item& item : run) {
        if (item.is_live() && item.value.is_none()) drop_item(item, step, planned.first);
      }
    } else {
      apply_op(planned, run, context);
    }
  }
}

void StepChain::apply_to_batch(Element& batch, std::int64_t members,
                               const RunContext& context) const {
  Item no_member;
  for (const Planned& planned : plan_) {
    if (!planned.op) continue;
    const double start = context.start_timing();
    StepContext step_context({}, no_member, -1, 0);
    planned.op->apply_to_batch(batch, step_context);
    if (count_rows(batch) != members) throw InvalidArgumentError("it changed the batch's size");
    context.record_stacked(planned.name, Needs::compute, start, batch, members);
  }
}

void StepChain::apply_op(const Planned& planned, Run run, RunContext& context) const {
  const std::span members(&steps_[planned.first], planned.count);
  const Needs needs = planned.op->needs();
  if (needs == Needs::interpreter) {
    lock_interpreter();
  } else {
    open_values(run, planned.name, context);
    unlock_interpreter();
  }
  const double start = context.start_timing();
  if (const auto* op = dynamic_cast<const RunOp*>(planned.op.get())) {
    return context.record(planned.name, Needs::compute, start, run,
                          apply_to_run(*op, planned.name, run, context));
  }
  std::int64_t errors = 0;
  for (Item& item : run) {
    if (!item.is_live() || (item.value.is_none() && !members[0].takes_none)) continue;
    context.check_wanted();
    try {
      StepContext step_context(members, item, planned.first_result, context.reseeding.draws);
      planned.op->apply(item.value, step_context);
      if (step_context.dropped()) drop_item(item, members[0], planned.first);
    } catch (...) {
      context.fail(item, planned.name);
      ++errors;
    }
  }
  context.record(planned.name, needs, start, run, errors);
}

}  // namespace einkorn
