// The stream stages.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/convert.h"
#include "bindings/errors.h"
#include "bindings/module.h"
#include "bindings/pipeline/reseeding.h"
#include "bindings/pipeline/stage_handles.h"
#include "bindings/pipeline/user_stream.h"
#include "bindings/pipeline/workers.h"
#include "einkorn/pipeline/graph/planner.h"
#include "einkorn/pipeline/packing/bin_packing.h"
#include "einkorn/pipeline/packing/concat_then_split.h"
#include "einkorn/pipeline/packing/row_layout.h"
#include "einkorn/pipeline/stream/batch_stream.h"
#include "einkorn/pipeline/stream/combine_streams.h"
#include "einkorn/pipeline/stream/epoch_streams.h"
#include "einkorn/pipeline/stream/interleave_stream.h"
#include "einkorn/pipeline/stream/placed_stream.h"
#include "einkorn/pipeline/stream/prefetch_stream.h"
#include "einkorn/pipeline/stream/stride_stream.h"
#include "einkorn/pipeline/stream/unroll_stream.h"
#include "einkorn/pipeline/stream/window_stream.h"

namespace einkorn::python {
namespace {

using namespace nb::literals;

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
  return {make_stream_stage(stages_of(parents), "", open, traits)};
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

// With `shard`, the inputs are that (index, count) of all, and their elements get places.
StreamHandle interleave(nb::handle owner, std::int64_t inputs, std::int64_t cycle_length,
                        std::int64_t opened_ahead, std::int64_t buffer_size,
                        const std::vector<StreamHandle>& known_inputs, bool may_have_seeds,
                        std::optional<std::pair<std::int64_t, std::int64_t>> shard) {
  const auto open = [make = Reference(owner, "_make_input"), buffer_size, shard](
                        std::int64_t input, const StreamContext& context) {
    StreamPtr stream = in_python([&] {
      const nb::tuple salts = reseeding_to_python(context.reseeding());
      return open_interleaved(call(make.get(), {nb::int_(input).ptr(), salts.ptr()}), buffer_size,
                              context);
    });
    if (!shard) return stream;
    return make_placed_stream(std::move(stream),
                              static_cast<std::uint64_t>(shard->first + input * shard->second));
  };
  return {interleave_stage({open, inputs, cycle_length, opened_ahead, may_have_seeds},
                           stages_of(known_inputs))};
}

RowLayout make_dict_layout(nb::handle lengths, std::vector<std::string> meta, nb::handle alignments,
                           nb::handle paddings, std::vector<std::string> bos_features,
                           nb::handle first_token, bool lists_other_meta) {
  return dict_layout({to_native(lengths), std::move(meta), to_native(alignments),
                      to_native(paddings), std::move(bos_features), to_native(first_token),
                      lists_other_meta});
}

void bind_packing(nb::module_& module) {
  nb::class_<RowLayout>(module, "RowLayout").doc() =
      "The features that a packer packs, and the form of its rows.";
  module.def("dict_layout", make_dict_layout, "lengths"_a, "meta"_a, "alignments"_a = nb::none(),
             "paddings"_a = nb::none(), "bos_features"_a = std::vector<std::string>(),
             "first_token"_a = nb::none(), "lists_other_meta"_a = false);
  module.def("triple_layout", [](nb::handle lengths) { return triple_layout(to_native(lengths)); });
  module.def("find_group_feature", find_group_feature);
  module.def("concat_then_split_stream", over<StreamHandle>(concat_then_split_stage));
  module.def(
      "bin_packing_stream",
      [](const StreamHandle& parent, const RowLayout& layout, std::int64_t bins, bool best_fit,
         std::optional<std::int64_t> most_documents, std::optional<std::uint64_t> shuffle_seed,
         std::optional<std::size_t> group_feature, bool as_batches) {
        return StreamHandle{
            bin_packing_stage(parent.stage, layout,
                              {bins, best_fit, most_documents.value_or(infinite_size), shuffle_seed,
                               group_feature, as_batches})};
      },
      "parent"_a, "layout"_a, "bins"_a, "best_fit"_a = false, "most_documents"_a = nb::none(),
      "shuffle_seed"_a = nb::none(), "group_feature"_a = nb::none(), "as_batches"_a = false);
}

void bind_prefetching(nb::module_& module) {
  module.def("prefetch_stream", [](const StreamHandle& parent, std::int64_t buffer_size) {
    return StreamHandle{prefetch_stage(parent.stage, buffer_size)};
  });
  module.def("threads_stream", over<StreamHandle>(threads_stage));
  module.def(
      "workers_stream", [](const StreamHandle& parent, std::int64_t buffer_size, nb::handle owner) {
        return StreamHandle{prefetch_stage(
            parent.stage, buffer_size, [pool = Reference(owner, "_pool")](StreamContext& context) {
              context.executor = std::make_shared<WorkerExecutor>(pool);
            })};
      });
}

const Bindings stream_stage_bindings(Layer::pipeline, [](nb::module_& module) {
  module.def(
      "iterate_stream", [](const MapHandle& dataset, int threads, std::int64_t buffer_size,
                           std::size_t buffer_bytes, bool allow_nones, nb::handle for_workers) {
        return StreamHandle{iterate_stage(dataset.stage, {threads, buffer_size, buffer_bytes},
                                          allow_nones, wrap(for_workers))};
      });
  module.def("step_stream", [](const StreamHandle& parent, const StepHandle& step) {
    return StreamHandle{step_stage(parent.stage, *step.step)};
  });
  module.def("placed_step_stream", [](const StreamHandle& parent, const StepHandle& handle) {
    Step step = *handle.step;
    step.by_place = true;
    return StreamHandle{step_stage(parent.stage, std::move(step))};
  });
  module.def("local_step_stream", [](const StreamHandle& parent, const StepHandle& step) {
    return StreamHandle{local_step_stage(parent.stage, *step.step)};
  });
  module.def("flat_map_stream",
             [](const StreamHandle& parent, const StepHandle& step, std::int64_t fan_out) {
               return StreamHandle{flat_map_stage(parent.stage, *step.step, fan_out)};
             });
  module.def("expect_batches", over<StreamHandle>(expect_batches));
  module.def("batch_stream", over<StreamHandle>(batch_stage));
  module.def("unbatch_stream", over<StreamHandle>(unbatch_stage));
  module.def("limit_stream", over<StreamHandle>(limit_stage));
  module.def("repeat_stream", over<StreamHandle>(repeat_stage), "parent"_a, "epochs"_a.none(),
             "reseed_each_epoch"_a.none());
  module.def("reseeded_stream", [](const StreamHandle& parent, nb::handle salts) {
    return StreamHandle{reseeding_stage(
        parent.stage, [fixed = reseeding_from_python(salts)](const Reseeding&) { return fixed; })};
  });
  module.def("stride_stream", over<StreamHandle>(stride_stage));
  module.def("cache_stream", over<StreamHandle>(cache_stage));
  module.def("window_shuffle_stream", over<StreamHandle>(window_shuffle_stage));
  module.def("mix_stream", [](const std::vector<StreamHandle>& parents,
                              const std::vector<double>& weights, std::vector<std::string> names) {
    return StreamHandle{mix_stage(stages_of(parents), weights, std::move(names))};
  });
  module.def("zip_stream", [](const std::vector<StreamHandle>& parents, bool strict) {
    return StreamHandle{zip_stage(stages_of(parents), strict)};
  });
  module.def("user_stream", user_stream);
  module.def("interleave_stream", interleave, "owner"_a, "inputs"_a, "cycle_length"_a,
             "opened_ahead"_a, "buffer_size"_a, "known_inputs"_a, "may_have_seeds"_a,
             "shard"_a.none());
  module.attr("most_described_inputs") = most_described_inputs;
  bind_packing(module);
  bind_prefetching(module);
});

}  // namespace
}  // namespace einkorn::python
