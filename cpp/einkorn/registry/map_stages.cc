// The random-access stages by name. Their parameters are named as Python's keywords are.
#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/map/block_shuffle.h"
#include "einkorn/pipeline/map/combine.h"
#include "einkorn/pipeline/map/reindex.h"
#include "einkorn/pipeline/map/source_stage.h"
#include "einkorn/pipeline/map/split_stage.h"
#include "einkorn/registry/sequences.h"
#include "einkorn/registry/stage_reader.h"
#include "einkorn/sources/patches/patches.h"

namespace einkorn {
namespace {

using MaybeInteger = std::optional<std::int64_t>;
using Integers = std::vector<std::int64_t>;

void read_source(StageReader& in) {
  const Part* source = in.part("source");
  in.build([&] { return source_stage(source->source); });
}

void read_range(StageReader& in) {
  const Progression numbers = read_progression(in);
  in.build(
      [&] { return source_stage(make_range_source(numbers.start, numbers.step, numbers.size)); });
}

void read_patches(StageReader& in) {
  const auto arrays = in.get<Element>("arrays");
  const auto axes = in.get<Element>("axes", make_dict({}));
  PatchesSpec spec;
  spec.shape = in.get<Integers>("shape");
  spec.count = in.get<std::int64_t>("count");
  spec.seed = in.get<std::uint32_t>("seed");
  spec.cache_bytes = in.get<std::size_t>("cache_bytes");
  spec.sweeps = in.get<MaybeInteger>("sweeps", {});
  const auto* named = arrays.get<Dict>();
  if (named == nullptr || !std::ranges::all_of(named->values, Part::in)) {
    in.refuse("arrays", "an object of arrays by name", arrays);
  }
  if (axes.get<Dict>() == nullptr) in.refuse("axes", "an object of lists by name", axes);
  Parameters axes_by_name("patches: axes", *axes.get<Dict>());
  Integers leading(spec.shape.size());
  for (std::size_t i = 0; i < leading.size(); ++i) leading[i] = static_cast<std::int64_t>(i);
  std::vector<Integers> sampled;
  for (const std::string& name : *named->keys) sampled.push_back(axes_by_name.get(name, leading));
  in.set("axes", axes_by_name.finish());
  in.build([&] {
    for (std::size_t i = 0; i < sampled.size(); ++i) {
      spec.inputs.push_back({{(*named->keys)[i], *Part::in(named->values[i])->array}, sampled[i]});
    }
    return patches_stage(spec);
  });
}

void read_map_mix(StageReader& in) {
  in.join_datasets();
  const auto weights = in.get<std::vector<double>>("weights", {});
  in.build([&] { return mix_stage(in.joined_maps(), weights); });
}

void read_concatenate(StageReader& in) {
  in.join_datasets();
  in.build([&] { return concatenate_stage(in.joined_maps()); });
}

void read_map_zip(StageReader& in) {
  in.join_datasets();
  in.build([&] { return zip_stage(in.joined_maps()); });
}

void read_select(StageReader& in) {
  in.join_datasets();
  in.part("selection_map");
  in.build_in_python("select_from_datasets");
}

void read_shuffle(StageReader& in) {
  const std::uint32_t seed = in.narrow_seed();
  in.build([&] { return shuffle_stage(in.map(), seed); });
}

void read_block_shuffle(StageReader& in) {
  const std::uint32_t seed = in.narrow_seed();
  const auto window = in.get<std::int64_t>("window", 8);
  const auto block_size = in.get<MaybeInteger>("block_size", {});
  in.build([&] { return block_shuffle_stage(in.map(), window, block_size, seed); });
}

void read_map_window_shuffle(StageReader& in) {
  const auto size = in.get<std::int64_t>("window_size");
  const std::uint32_t seed = in.narrow_seed();
  in.build([&] { return window_shuffle_stage(in.map(), size, seed); });
}

MapStagePtr take_slice(const MapStagePtr& parent, const Progression& picked, bool wraps) {
  return slice_stage(parent, picked.start, picked.step, picked.size, wraps);
}

void read_slice(StageReader& in) {
  const auto start = in.get<MaybeInteger>("start", {});
  const auto stop = in.get<MaybeInteger>("stop", {});
  const auto step = in.get<MaybeInteger>("step", {});
  const bool wraps = in.get<bool>("wrap_around", false);
  in.build([&] {
    return take_slice(in.map(), slice_of(in.map()->size(), start, stop, step.value_or(1)), wraps);
  });
}

void read_gather(StageReader& in) {
  auto indices = in.get<Integers>("indices");
  in.build([&] { return gather_stage(in.map(), std::move(indices)); });
}

void read_map_shard(StageReader& in) {
  const Shard shard = read_shard(in);
  in.build([&] {
    const std::int64_t size = in.map()->size();
    return take_slice(in.map(), {std::min(shard.index, size), shard.count, shard.share_of(size)},
                      false);
  });
}

void read_split(StageReader& in) {
  const auto fractions = in.get<std::vector<double>>("fractions");
  const auto part = in.get<std::size_t>("part");
  const auto seed = in.get<std::uint32_t>("seed", 0);
  if (!fractions.empty() && part >= fractions.size()) {
    in.refuse("part", "the number of a fraction", make_value(part));
  }
  const bool reseeds = in.get<bool>("reseed_each_epoch", true);
  in.build([&] { return split_stage(in.map(), fractions, part, seed, reseeds); });
}

void read_map_repeat(StageReader& in) {
  const auto epochs = in.get<MaybeInteger>("num_epochs", {});
  const auto reseeds = in.get<std::optional<bool>>("reseed_each_epoch", {});
  in.build([&] { return repeat_stage(in.map(), epochs, reseeds); });
}

}  // namespace

std::span<const StageKind> map_stage_kinds() {
  using enum StageKind::Input;
  static constexpr StageKind kinds[] = {
      {"source", nothing, read_source},
      {"range", nothing, read_range},
      {"patches", nothing, read_patches},
      {"placeholder", nothing, read_placeholder},
      {"mix", nothing, read_map_mix},
      {"concatenate", nothing, read_concatenate},
      {"zip", nothing, read_map_zip},
      {"select_from_datasets", nothing, read_select},
      {"map", random_access, read_step},
      {"map_with_index", random_access, read_step},
      {"random_map", random_access, read_step},
      {"filter", random_access, read_step},
      {"flat_map", random_access, read_flat_map},
      {"ignore_errors", random_access, read_ignore_errors},
      {"batch", random_access, read_batch},
      {"seed", random_access, read_seed},
      {"shuffle", random_access, read_shuffle},
      {"block_shuffle", random_access, read_block_shuffle},
      {"window_shuffle", random_access, read_map_window_shuffle},
      {"slice", random_access, read_slice},
      {"gather", random_access, read_gather},
      {"shard", random_access, read_map_shard},
      {"split", random_access, read_split},
      {"repeat", random_access, read_map_repeat},
  };
  return kinds;
}

}  // namespace einkorn
