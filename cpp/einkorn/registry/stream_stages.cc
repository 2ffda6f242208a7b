// The stream stages by name. Their parameters are named as Python's keywords are.
#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/graph/planner.h"
#include "einkorn/pipeline/packing/bin_packing.h"
#include "einkorn/pipeline/packing/concat_then_split.h"
#include "einkorn/pipeline/packing/row_layout.h"
#include "einkorn/pipeline/stream/batch_stream.h"
#include "einkorn/pipeline/stream/combine_streams.h"
#include "einkorn/pipeline/stream/epoch_streams.h"
#include "einkorn/pipeline/stream/interleave_stream.h"
#include "einkorn/pipeline/stream/prefetch_stream.h"
#include "einkorn/pipeline/stream/stride_stream.h"
#include "einkorn/pipeline/stream/unroll_stream.h"
#include "einkorn/pipeline/stream/window_stream.h"
#include "einkorn/registry/sequences.h"
#include "einkorn/registry/stage_reader.h"
#include "einkorn/sources/tfrecord_source.h"
#include "einkorn/store/open/pattern.h"

namespace einkorn {
namespace {

using Names = std::vector<std::string>;

std::int64_t read_count(StageReader& in, std::string_view name, std::int64_t fallback) {
  return static_cast<std::int64_t>(in.get<std::uint64_t>(name, fallback));
}

int read_threads(StageReader& in, std::string_view name, int fallback) {
  return static_cast<int>(std::min<std::int64_t>(read_count(in, name, fallback), 1 << 16));
}

void read_tfrecord(StageReader& in) {
  TFRecordStreamSpec spec;
  spec.paths = in.get<Names>("paths");
  const std::vector<Shard> shards = read_source_shards(in);
  in.build([&] {
    for (const std::string& path : spec.paths) {
      for (std::size_t n = expand_pattern(path).size(); n > 0; --n) {
        spec.chosen.push_back(std::ssize(spec.chosen));
      }
    }
    // A shard is some of the files while there are enough of them, and else every nth record.
    auto shard = shards.begin();
    for (; shard != shards.end() && std::ssize(spec.chosen) >= shard->count; ++shard) {
      std::int64_t place = 0;
      std::erase_if(spec.chosen, [&](auto) { return place++ % shard->count != shard->index; });
    }
    StreamStagePtr stage = tfrecord_stream_stage(spec);
    for (; shard != shards.end(); ++shard) {
      if (shard->count > 1) stage = stride_stage(stage, *shard);
    }
    return stage;
  });
}

void read_parquet_stream(StageReader& in) {
  in.get<Names>("paths");
  in.get<std::optional<Names>>("columns", {});
  read_parquet_options(in);
  read_source_shards(in);
  in.build_in_python("Parquet");
}

void read_iterable(StageReader& in) {
  const auto name = in.get<std::string>("placeholder");
  in.get<bool>("hugging_face", false);
  read_source_shards(in);
  in.build_in_python("the iterable " + quote(name));
}

void read_stream_mix(StageReader& in) {
  in.join_datasets();
  const auto weights = in.get<std::vector<double>>("weights", {});
  const auto names = in.get<Names>("names", {});
  if (!names.empty() && (names.size() != in.node().joined.size() ||
                         std::ranges::adjacent_find(names, std::greater_equal()) != names.end())) {
    in.refuse("names", "one for each dataset, in sorted order", make_value(names));
  }
  in.build([&] { return mix_stage(in.joined_streams(), weights, names); });
}

void read_stream_zip(StageReader& in) {
  in.join_datasets();
  const bool is_strict = in.get<bool>("strict", true);
  in.build([&] { return zip_stage(in.joined_streams(), is_strict); });
}

void read_interleave(StageReader& in) {
  Interleaving rule;
  rule.cycle_length = in.get<std::int64_t>("cycle_length");
  rule.opened_ahead = read_count(in, "make_iter_buffer_size", 1);
  const std::int64_t buffer_size = read_count(in, "iter_buffer_size", 1);
  if (in.part("dataset_of_datasets", false) != nullptr) {
    return in.build_in_python("a dataset of datasets");
  }
  in.join_datasets();
  in.build([&] {
    const std::vector<StreamStagePtr> inputs = in.joined_streams();
    rule.inputs = std::ssize(inputs);
    rule.open_input = [inputs, buffer_size](std::int64_t input, const StreamContext& context) {
      return open_interleaved_input(inputs.at(input), buffer_size, context);
    };
    return interleave_stage(rule, inputs);
  });
  // Seeds and options do not cross it.
  in.node().joined.clear();
}

void read_to_iter_dataset(StageReader& in) {
  ReadOptions options;
  options.threads = read_threads(in, "num_threads", options.threads);
  options.buffer_size = read_count(in, "prefetch_buffer_size", options.buffer_size);
  options.buffer_bytes = in.get("prefetch_buffer_bytes", options.buffer_bytes);
  const bool allows_nones = in.get<bool>("allow_nones", false);
  in.build([&] { return iterate_stage(in.map(), options, allows_nones, {}); });
}

void read_unbatch(StageReader& in) {
  in.build([&] { return unbatch_stage(in.stream()); });
}

void read_rebatch(StageReader& in) {
  const auto size = in.get<std::int64_t>("batch_size");
  const bool drops = in.get<bool>("drop_remainder", false);
  in.build([&] { return batch_stage(unbatch_stage(in.stream()), size, drops, false); });
}

void read_stream_window_shuffle(StageReader& in) {
  const auto size = in.get<std::int64_t>("window_size");
  const std::uint32_t seed = in.narrow_seed();
  const bool reverses = in.get<bool>("reverse", true);
  in.build([&] { return window_shuffle_stage(in.stream(), size, seed, reverses); });
}

void read_stream_shard(StageReader& in) {
  const Shard shard = read_shard(in);
  in.build([&] { return stride_stage(in.stream(), shard); });
}

void read_limit(StageReader& in) {
  const auto count = in.get<std::int64_t>("count");
  in.build([&] { return limit_stage(in.stream(), count); });
}

void read_stream_repeat(StageReader& in) {
  const auto epochs = in.get<std::optional<std::int64_t>>("num_epochs", {});
  const auto reseeds = in.get<std::optional<bool>>("reseed_each_epoch", {});
  in.build([&] { return repeat_stage(in.stream(), epochs, reseeds); });
}

void read_cache(StageReader& in) {
  in.build([&] { return cache_stage(in.stream()); });
}

void read_with_options(StageReader& in) {
  for (const char* name : {"filter_warn_threshold_ratio", "filter_raise_threshold_ratio"}) {
    // One that is left out does not hide an earlier stage's.
    if (in.has(name)) in.get<std::optional<double>>(name);
  }
  in.build([&] { return in.stream(); });
}

void read_prefetch(StageReader& in) {
  const auto size = in.get<std::int64_t>("prefetch_buffer_size");
  in.build([&] { return prefetch_stage(in.stream(), size); });
}

void read_multithread_prefetch(StageReader& in) {
  const int threads = read_threads(in, "num_threads", ReadOptions::default_threads);
  const std::int64_t size = read_count(in, "buffer_size", 1);
  require_positive(threads, "multithread_prefetch: num_threads");
  require_positive(size, "multithread_prefetch: buffer_size");
  in.node().adds_depth = false;
  in.build([&] { return threads_stage(in.stream(), threads, size); });
}

void read_to_torch(StageReader& in) {
  in.get<std::optional<std::string>>("device", {});
  in.get<bool>("pin_memory", false);
  in.build_in_python("to_torch");
}

void read_device_put(StageReader& in) {
  in.get<std::optional<std::string>>("placeholder", {});
  in.build_in_python("device_put");
}

// Native work runs on threads, with or without workers.
void read_workers(StageReader& in) {
  const auto workers = in.get<std::uint16_t>("num_workers");
  const auto each = in.get<std::uint32_t>("per_worker_buffer_size", 1);
  require_positive(workers, in.owner() + ": num_workers");
  in.part("worker_init_fn", false);
  in.node().adds_depth = false;
  in.build([&] {
    return prefetch_stage(in.stream(), std::int64_t{workers} * std::max(each, 1U),
                          [](StreamContext&) {});
  });
}

void read_mp_prefetch(StageReader& in) {
  in.get<bool>("allow_accelerators", false);
  read_workers(in);
}

// Of an actor's options, a file has only amounts: a runtime_env would name code to run.
void read_ray_prefetch(StageReader& in) {
  in.get<double>("start_timeout", 120);
  for (const char* name : {"num_cpus", "num_gpus", "memory"})
    in.get<std::optional<double>>(name, {});
  const auto resources = in.get<Element>("resources", {});
  if (const auto* amounts = resources.get<Dict>()) {
    for (const Element& amount : amounts->values) in.convert<double>("resources", amount);
  } else if (!resources.is_none()) {
    in.refuse("resources", "an object of numbers", resources);
  }
  read_workers(in);
}

void read_bin_packing(StageReader& in) {
  FeatureSettings features{in.get<Element>("length_struct")};
  BinPacking packing;
  packing.best_fit = in.node().stage == "best_fit_pack";
  packing.bins = in.get<std::int64_t>("num_packing_bins");
  const auto seed = in.get<std::uint64_t>("seed", 0);
  if (in.get<bool>("shuffle_bins", true)) packing.shuffle_seed = seed;
  const auto group = in.get<std::optional<std::string>>("shuffle_bins_group_by_feature", {});
  features.meta_features = in.get<Names>("meta_features", {});
  features.alignments = in.get<Element>("pack_alignment_struct", {});
  features.paddings = in.get<Element>("padding_struct", {});
  features.lists_other_meta = true;
  packing.most_documents =
      in.get<std::optional<std::int64_t>>("max_sequences_per_bin", {}).value_or(infinite_size);
  const RowLayout layout = dict_layout(features);
  if (group) packing.group_feature = find_group_feature(layout, *group);
  in.build([&] { return bin_packing_stage(in.stream(), layout, packing); });
}

void read_concat_then_split(StageReader& in) {
  FeatureSettings features{in.get<Element>("length_struct")};
  features.meta_features = in.get<Names>("meta_features", {});
  const bool splits_full_length = in.get<bool>("split_full_length_features", true);
  features.bos_features = in.get<Names>("bos_features", {});
  features.first_token = make_value(in.get<std::optional<std::int64_t>>("bos_token_id", {}));
  if (features.bos_features.empty() != features.first_token.is_none()) {
    throw InvalidArgumentError("concat_then_split: bos_features and bos_token_id go together");
  }
  const RowLayout layout = dict_layout(features);
  in.build([&] { return concat_then_split_stage(in.stream(), layout, splits_full_length); });
}

}  // namespace

std::span<const StageKind> stream_stage_kinds() {
  using enum StageKind::Input;
  static constexpr StageKind kinds[] = {
      {"tfrecord", nothing, read_tfrecord},
      {"parquet", nothing, read_parquet_stream},
      {"iterable", nothing, read_iterable},
      {"placeholder", nothing, read_placeholder},
      {"mix", nothing, read_stream_mix},
      {"zip", nothing, read_stream_zip},
      {"interleave", nothing, read_interleave},
      {"to_iter_dataset", random_access, read_to_iter_dataset},
      {"map", any, read_step},
      {"map_with_index", any, read_step},
      {"random_map", any, read_step},
      {"filter", any, read_step},
      {"flat_map", any, read_flat_map},
      {"ignore_errors", any, read_ignore_errors},
      {"batch", any, read_batch},
      {"seed", any, read_seed},
      {"unbatch", any, read_unbatch},
      {"rebatch", any, read_rebatch},
      {"window_shuffle", any, read_stream_window_shuffle},
      {"shard", any, read_stream_shard},
      {"limit", any, read_limit},
      {"repeat", any, read_stream_repeat},
      {"cache", any, read_cache},
      {"with_options", any, read_with_options},
      {"prefetch", any, read_prefetch},
      {"multithread_prefetch", any, read_multithread_prefetch},
      {"mp_prefetch", any, read_mp_prefetch},
      {"ray_prefetch", any, read_ray_prefetch},
      {"to_torch", any, read_to_torch},
      {"device_put", any, read_device_put},
      {"first_fit_pack", any, read_bin_packing},
      {"best_fit_pack", any, read_bin_packing},
      {"concat_then_split", any, read_concat_then_split},
  };
  return kinds;
}

}  // namespace einkorn
