// The stages that say where the work before them runs, and how far ahead of the consumer.
#include "einkorn/pipeline/graph/planner.h"
#include "einkorn/pipeline/graph/stage_definition.h"
#include "einkorn/pipeline/stream/prefetch_stream.h"

namespace einkorn {
namespace {

constexpr int only_moves_work =
    StageDefinition::lazy | StageDefinition::keeps_elements | StageDefinition::adds_no_depth;

int read_threads(StageArguments& given) {
  return static_cast<int>(std::min<std::int64_t>(given.get<std::int64_t>("num_threads"), 1 << 16));
}

StreamStagePtr build_to_iter_dataset(StageArguments& given) {
  const ReadOptions options{read_threads(given), given.get<std::int64_t>("prefetch_buffer_size"),
                            given.get<std::optional<std::size_t>>("prefetch_buffer_bytes")};
  return iterate_stage(given.map(), options, given.get<bool>("allow_nones"), given.for_workers());
}

const Registered to_iter_dataset =
    stream_stage("to_iter_dataset", read_parameters({flag("allow_nones").by_default(false)}),
                 build_to_iter_dataset)
        .reading(StageDefinition::Input::random_access)
        .with(StageDefinition::lazy | StageDefinition::keeps_elements)
        .printed_as(
            "PrefetchIterDataset(read_options=ReadOptions(num_threads={num_threads}, "
            "prefetch_buffer_size={prefetch_buffer_size}), allow_nones={allow_nones})");

StreamStagePtr build_prefetch(StageArguments& given) {
  return prefetch_stage(given.stream(), given.get<std::int64_t>("prefetch_buffer_size"));
}

const Registered thread_prefetch =
    stream_stage("prefetch", {integer("prefetch_buffer_size")}, build_prefetch)
        .with(StageDefinition::keeps_elements)
        .printed_as("ThreadPrefetchIterDataset(prefetch_buffer_size={prefetch_buffer_size})");

// The stages under it that have no threads of their own get these, and each reads so far ahead.
StreamStagePtr build_multithread_prefetch(StageArguments& given) {
  const int threads = read_threads(given);
  const std::int64_t total = capped_size(Index{threads} * given.get<std::int64_t>("buffer_size"));
  return prefetch_stage(given.stream(), total, [=](StreamContext& context) {
    context.read_options = {.threads = threads, .buffer_size = total};
  });
}

const Registered multithread_prefetch =
    stream_stage("multithread_prefetch",
                 {integer("num_threads").at_least(1).by_default(ReadOptions::default_threads),
                  integer("buffer_size").at_least(1).by_default(1)},
                 build_multithread_prefetch)
        .with(only_moves_work);

// Without Python all the work is native, and that runs on threads with or without workers.
StreamStagePtr build_workers(StageArguments& given) {
  const std::int64_t each =
      std::max<std::int64_t>(given.get<std::int64_t>("per_worker_buffer_size"), 1);
  return prefetch_stage(given.stream(), given.get<std::int64_t>("num_workers") * each,
                        [](StreamContext&) {});
}

StageDefinition with_workers(std::string name, int buffered, std::vector<Parameter> more) {
  more.insert(
      more.begin(),
      {integer("num_workers").at_least(1).at_most(65535),
       integer("per_worker_buffer_size").at_least(0).at_most(4294967295).by_default(buffered),
       object("worker_init_fn", Holds::callback).or_none()});
  return stream_stage(std::move(name), std::move(more), build_workers).with(only_moves_work);
}

const Registered mp_prefetch =
    with_workers("mp_prefetch", 1, {flag("allow_accelerators").by_default(false)})
        .printed_as(
            "ProcessPrefetchIterDataset(options=MultiprocessingOptions(num_workers={num_workers}, "
            "per_worker_buffer_size={per_worker_buffer_size}, enable_profiling=False))");

// Of an actor's options, a file has only amounts: a runtime_env would name code to run.
const Registered ray_prefetch =
    with_workers("ray_prefetch", 2,
                 {number("start_timeout").by_default(120.0), exact_number("num_cpus").or_none(),
                  exact_number("num_gpus").or_none(), exact_number("memory").or_none(),
                  dict_of(exact_number("resources")).or_none(),
                  object("actor_options", Holds::unsaved).or_none()})
        .printed_as("RayPrefetchIterDataset(num_workers={num_workers})");

}  // namespace
}  // namespace einkorn
