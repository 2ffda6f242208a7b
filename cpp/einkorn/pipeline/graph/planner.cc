#include "einkorn/pipeline/graph/planner.h"

#include <algorithm>

#include "einkorn/base/threads.h"
#include "einkorn/pipeline/graph/numbered_stream.h"
#include "einkorn/pipeline/graph/segment_stream.h"
#include "einkorn/pipeline/graph/step_stream.h"

namespace einkorn {
namespace {

StreamTraits segment_traits(const StreamStagePtr& upstream, const StagedSteps& work,
                            const ReadOptions& options) {
  StreamTraits traits = upstream ? traits_after({upstream})
                                 : StreamTraits{.seeds = work.base->traits().seeds,
                                                .nesting = work.base->traits().nesting};
  traits.read_options = options;
  for (const Step& step : work.chain.steps()) {
    traits.seeds.has_seeds |= step.uses == Step::Uses::index_generator;
  }
  return traits;
}

struct SegmentStage final : StreamStage {
  SegmentStage(StreamStagePtr input, Segment stateless, const ReadOptions& options)
      : StreamStage(segment_traits(input, stateless.work, options)),
        upstream(std::move(input)),
        segment(std::make_shared<Segment>(std::move(stateless))) {
    if (!upstream) return;
    StateWrapping wrapping = numbering_of(segment->work.chain.steps()[0]);
    if (drops_elements()) wrapping.inputs_per_element = 0;
    wrap_state_of(upstream, wrapping);
  }

  bool drops_elements() const {
    return std::ranges::any_of(segment->work.chain.steps(), [](const Step& step) {
      return step.in_stream && step.kind != Step::Kind::map && step.kind != Step::Kind::drop_nones;
    });
  }

  std::int64_t index_in(const State& state) const override {
    if (upstream || drops_elements()) return StreamStage::index_in(state);
    return head_form.integer(state, "next_index");
  }

  State state_at(std::int64_t index, std::int64_t slack) const override {
    if (upstream || drops_elements()) return StreamStage::state_at(index, slack);
    const std::int64_t size = segment->work.base->size();
    return head_form.make(index > size && index - size <= slack ? size : index);
  }

  StreamPtr open(const StreamContext& context) const override {
    const std::vector<Step>& steps = segment->work.chain.steps();
    StreamPtr stream = upstream ? make_numbered_stream(upstream->open(context), steps[0]) : nullptr;
    const ReadOptions& own = traits().read_options;
    ReadOptions options = own.uses_threads() ? own : context.read_options.value_or(own);
    options.buffer_bytes = context.share_of(options.buffer_bytes);
    if (options.threads == ReadOptions::default_threads && segment->needs() != Needs::compute) {
      // The inputs of a mix or an interleave divide the threads among them, as they do the memory.
      const double pool = std::max(4 * ReadOptions::default_threads, 2 * core_count());
      options.threads =
          std::clamp(static_cast<int>(pool * context.memory_share), 1, options.threads);
    }
    if (context.executor || context.read_options) {
      return make_segment_stream(segment, std::move(stream), options, context);
    }
    return open_in_parts(std::move(stream), options, context);
  }

  // Unless threads or workers are asked for, the interpreter's functions on a stream run in order
  // on the consumer's thread. The steps before the first and after the last still read ahead.
  StreamPtr open_in_parts(StreamPtr stream, const ReadOptions& options,
                          const StreamContext& context) const {
    const std::vector<Step>& steps = segment->work.chain.steps();
    const auto is_in_order = [&](const Step& step) {
      return step.in_stream && (step.calls_interpreter() || (upstream && !options.uses_threads()));
    };
    const auto has_op = [](const Step& step) { return step.op != nullptr; };
    auto first = std::ranges::find_if(steps, is_in_order);
    if (first == steps.end())
      return make_segment_stream(segment, std::move(stream), options, context);
    auto last = std::find_if(steps.rbegin(), steps.rend(), is_in_order).base();
    if (!options.uses_threads() || std::none_of(last, steps.end(), has_op)) last = steps.end();

    if (upstream && std::none_of(steps.begin(), first, has_op)) {
      first = steps.begin();
    } else {
      auto before = std::make_shared<Segment>(*segment);
      before->work.chain = StepChain({steps.begin(), first});
      before->batch_size = 0;
      stream = make_segment_stream(std::move(before), std::move(stream), options, context);
    }
    stream = make_step_stream(StepChain({first, last}), std::move(stream), traits(), context);
    if (last == steps.end()) return stream;
    const Segment after{{nullptr, StepChain({last, steps.end()})}, segment->batch_size, {}};
    return make_segment_stream(std::make_shared<Segment>(after), std::move(stream), options,
                               context);
  }

  void describe_order(OrderLines& lines) const override {
    upstream ? upstream->describe_order(lines) : segment->work.base->describe_order(lines);
    for (const Step& step : segment->work.chain.steps()) step.describe_order(lines);
  }

  void list_fingerprints(OrderLines& fingerprints) const override {
    upstream ? upstream->list_fingerprints(fingerprints)
             : segment->work.base->list_fingerprints(fingerprints);
  }

  StreamStagePtr with(Segment changed) const {
    changed.history = Segment().history;
    return std::make_shared<SegmentStage>(upstream, std::move(changed), traits().read_options);
  }

  StreamStagePtr upstream;
  SegmentPtr segment;
};

}  // namespace

StreamStagePtr iterate_stage(const MapStagePtr& dataset, const ReadOptions& options,
                             bool allow_nones, Element for_workers) {
  Segment segment{peel_steps(dataset), 0, std::move(for_workers)};
  if (!allow_nones) {
    segment.work.chain =
        segment.work.chain.then({.kind = Step::Kind::drop_nones, .in_stream = true});
  }
  return std::make_shared<SegmentStage>(nullptr, std::move(segment), options);
}

StreamStagePtr step_stage(const StreamStagePtr& parent, Step step) {
  step.in_stream = true;
  const auto* last = dynamic_cast<const SegmentStage*>(parent.get());
  if (last == nullptr || step.depends_on_index()) {
    return std::make_shared<SegmentStage>(parent,
                                          Segment{{nullptr, StepChain({std::move(step)})}, 0, {}},
                                          parent->traits().read_options);
  }
  Segment segment = *last->segment;
  segment.work.chain = segment.work.chain.then(std::move(step));
  return last->with(std::move(segment));
}

StreamStagePtr local_step_stage(const StreamStagePtr& parent, Step step) {
  step.in_stream = true;
  StreamTraits traits = traits_after({parent});
  traits.read_options = ReadOptions::inline_reads();
  const auto open = [=](const StreamContext& context) {
    return make_step_stream(StepChain({step}), make_numbered_stream(parent->open(context), step),
                            traits, context);
  };
  return make_stream_stage(
      {.parents = {parent}, .open = open, .traits = traits, .wrapping = StateWrapping()});
}

StreamStagePtr expect_batches(const StreamStagePtr& parent, std::int64_t batch_size) {
  constexpr std::int64_t largest_guessed_batch = 1 << 16;
  if (StreamStagePtr told = parent->expecting_batches(batch_size)) return told;
  const auto* last = dynamic_cast<const SegmentStage*>(parent.get());
  if (last == nullptr || batch_size > largest_guessed_batch) return parent;
  // After a filter, the guess that nothing drops out would nearly always be wrong.
  const StagedSteps& work = last->segment->work;
  if ((work.base && work.base->traits().filters) ||
      std::ranges::any_of(work.chain.steps(),
                          [](const Step& step) { return step.kind == Step::Kind::filter; })) {
    return parent;
  }
  Segment segment = *last->segment;
  segment.batch_size = batch_size;
  return last->with(std::move(segment));
}

SegmentPtr last_segment(const StreamStagePtr& stage) {
  return dynamic_cast<const SegmentStage&>(*stage).segment;
}

}  // namespace einkorn
