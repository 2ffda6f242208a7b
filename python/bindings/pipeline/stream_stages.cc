// The stream stages that call Python, and what Python asks of any.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/convert.h"
#include "bindings/errors.h"
#include "bindings/handles.h"
#include "bindings/module.h"
#include "bindings/pipeline/reseeding.h"
#include "bindings/pipeline/user_stream.h"
#include "bindings/pipeline/workers.h"
#include "einkorn/pipeline/graph/planner.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/stream/interleave_stream.h"
#include "einkorn/pipeline/stream/prefetch_stream.h"
#include "einkorn/pipeline/stream/stride_stream.h"

namespace einkorn::python {
namespace {

// A user's iterator may wait for anything, so nothing after it reads ahead unless it is asked to.
StreamHandle user_stream(nb::handle opener, const std::vector<StreamHandle>& parents) {
  StreamTraits traits = traits_after(stages_of(parents));
  traits.read_options = ReadOptions::inline_reads();
  traits.has_user_iterator = traits.has_dear_state = true;
  const auto open = [open = Reference(opener), is_source = parents.empty()](StreamContext context) {
    // A pipeline that a source runs inside itself is none of the repeat's business.
    if (is_source) context.reseeding = StreamContext().reseeding;
    return in_python([&] { return open_user_stream(open.get(), context); });
  };
  // A user's stage often has its parent's state as its own.
  std::optional<StateWrapping> wrapping;
  if (parents.size() == 1) wrapping = StateWrapping{.inputs_per_element = 0};
  return {make_stream_stage({stages_of(parents), open, "", traits, wrapping})};
}

// With workers, an input lives in one of them.
StreamPtr open_interleaved(nb::handle input, std::int64_t buffer_size,
                           const StreamContext& context) {
  if (const auto* workers = dynamic_cast<const WorkerExecutor*>(context.executor.get())) {
    const nb::tuple salts = reseeding_to_python(context.reseeding());
    return open_user_stream(call_method(workers->pool(), "hosting", {input.ptr(), salts.ptr()}),
                            context);
  }
  StreamPtr stream = open_interleaved_input(nb::cast<StreamHandle>(input.attr("stage")).stage,
                                            buffer_size, context);
  lock_interpreter();
  return keep_while_open(std::move(stream), input, context);
}

StreamHandle interleave(nb::handle owner, std::int64_t inputs, const nb::dict& arguments,
                        const std::vector<StreamHandle>& known_inputs, bool may_have_seeds) {
  const auto integer = [&](const char* name) { return nb::cast<std::int64_t>(arguments[name]); };
  const auto open = [make = Reference(owner, "make_input"),
                     buffer_size = integer("iter_buffer_size")](std::int64_t input,
                                                                const StreamContext& context) {
    return in_python([&] {
      const nb::tuple salts = reseeding_to_python(context.reseeding());
      return open_interleaved(call(make.get(), {nb::int_(input).ptr(), salts.ptr()}), buffer_size,
                              context);
    });
  };
  Interleaving rule{open, inputs, integer("cycle_length"), integer("make_iter_buffer_size"),
                    may_have_seeds};
  if (const nb::object shard = arguments["placed_shard"]; !shard.is_none()) {
    rule.placed_shard = Shard{nb::cast<std::int64_t>(shard[0]), nb::cast<std::int64_t>(shard[1])};
  }
  return {interleave_stage(std::move(rule), stages_of(known_inputs))};
}

using ShardPairs = std::vector<std::pair<std::int64_t, std::int64_t>>;

std::vector<Shard> to_shards(const ShardPairs& pairs) {
  std::vector<Shard> shards;
  for (const auto& [index, count] : pairs) shards.push_back({index, count});
  return shards;
}

State unstamped(nb::handle saved) {
  State state = to_native(saved);
  OrderStamp::take_from(state);
  return state;
}

// Inputs, counts and branches. An input is (whether it has ended, its state, its next place).
nb::tuple states_to_python(const InputStates& states) {
  nb::list inputs;
  nb::list branches;
  for (const InputStates::Input& input : states.inputs) {
    inputs.append(nb::make_tuple(input.has_ended, to_python(input.state), input.next_place));
  }
  for (const InputStates& branch : states.branches) branches.append(states_to_python(branch));
  return nb::make_tuple(inputs, states.counts, branches);
}

InputStates states_from_python(nb::handle tuple) {
  InputStates states{{}, nb::cast<std::vector<std::int64_t>>(tuple[1])};
  for (const nb::handle input : tuple[0]) {
    states.inputs.push_back(
        {nb::cast<bool>(input[0]), to_native(input[1]), nb::cast<std::int64_t>(input[2])});
  }
  for (const nb::handle branch : tuple[2]) states.branches.push_back(states_from_python(branch));
  return states;
}

const Bindings stream_stage_bindings(Layer::pipeline, [](nb::module_& module) {
  module.def("user_stream", user_stream);
  module.def("interleave_stream", interleave);
  module.attr("most_described_inputs") = most_described_inputs;
  module.def(
      "workers_stream", [](const StreamHandle& parent, std::int64_t buffer_size, nb::handle owner) {
        return StreamHandle{prefetch_stage(
            parent.stage, buffer_size, [pool = Reference(owner, "pool")](StreamContext& context) {
              context.executor = std::make_shared<WorkerExecutor>(pool);
            })};
      });
  module.def("expect_batches", [](const StreamHandle& parent, std::int64_t size) {
    return StreamHandle{expect_batches(parent.stage, size)};
  });
  module.def("reseeded_stream", [](const StreamHandle& parent, nb::handle salts) {
    return StreamHandle{reseeding_stage(
        parent.stage, [fixed = reseeding_from_python(salts)](const Reseeding&) { return fixed; })};
  });
  module.def("count_shards_by_parts", [](std::int64_t parts, const ShardPairs& shards) {
    return count_shards_by_parts(parts, to_shards(shards));
  });
  module.def("shard_by_stride", [](const StreamHandle& parent, const ShardPairs& shards) {
    return StreamHandle{shard_by_stride(parent.stage, to_shards(shards))};
  });
  module.def("index_in", [](const StreamHandle& handle, nb::handle state) {
    return handle.stage->index_in(unstamped(state));
  });
  module.def("state_at", [](const StreamHandle& handle, std::int64_t index) {
    return nb::borrow<nb::any>(to_python(handle.stage->state_at(index, 0)));
  });
  module.def("input_states_in", [](const StreamHandle& handle, nb::handle state) {
    return states_to_python(handle.stage->input_states_in(unstamped(state)));
  });
  module.def("state_with", [](const StreamHandle& handle, nb::handle states) {
    return nb::borrow<nb::any>(to_python(handle.stage->state_with(states_from_python(states))));
  });
});

}  // namespace
}  // namespace einkorn::python
