// How a stage is described, once, at the end of its file:
//
//   const Registered limit = stream_stage("limit", {integer("count").at_least(1)}, build_limit);
//
// Python's datasets, the C++ API and saved pipelines all make the stage from that. What fixes a
// stage's order in saved states is not derived from its definition: states compare that as text.
#pragma once

#include "einkorn/definition/definition.h"
#include "einkorn/definition/object_argument.h"
#include "einkorn/pipeline/core/map_stage.h"
#include "einkorn/pipeline/graph/stream.h"
#include "einkorn/pipeline/order/sampler.h"

namespace einkorn {

// A dataset of either kind, ready to run.
struct BuiltStage {
  BuiltStage() = default;
  BuiltStage(MapStagePtr stage) : map(std::move(stage)) {}
  BuiltStage(StreamStagePtr stage) : stream(std::move(stage)) {}

  // A random-access dataset is read in order, with the default options.
  StreamStagePtr as_stream() const;

  MapStagePtr map;
  StreamStagePtr stream;
};

// What a stage's builder gets: its checked arguments, and its parents.
class StageArguments : public Parameters {
 public:
  StageArguments(std::string stage, Dict checked, std::vector<BuiltStage> parents,
                 Element for_workers = {})
      : Parameters(std::move(stage), std::move(checked)),
        parents_(std::move(parents)),
        for_workers_(std::move(for_workers)) {}

  const MapStagePtr& map() const { return parents_.at(0).map; }
  StreamStagePtr stream() const { return parents_.at(0).as_stream(); }
  std::vector<MapStagePtr> maps() const;
  std::vector<StreamStagePtr> streams() const;
  // What Python needs to make this dataset again in another process.
  const Element& for_workers() const { return for_workers_; }

  // Null if the argument is None.
  const ObjectArgument* object(std::string_view name) const;
  // The step of a transform. It draws by the argument "seed", if the stage has one.
  Step step(std::string_view transform = "transform", bool takes_none = false);
  // From shard_parameters, or from source_shards.
  Shard shard();
  std::vector<Shard> shards();

 private:
  std::vector<BuiltStage> parents_;
  Element for_workers_;
};

struct StageDefinition : Definition {
  enum class Input : std::uint8_t {
    nothing,
    datasets,  // Any number, which a saved pipeline lists under "datasets".
    random_access,
    any,
  };
  enum Trait : std::uint8_t {
    // Python builds it only when it is read, since that calls a user's `__len__`. Its builder must
    // not be what refuses an argument. Any other is built as soon as it is made.
    lazy = 1,
    keeps_elements = 2,  // They have the shapes and dtypes of its first parent's.
    adds_no_depth = 4,   // It only says where work runs, so derived seeds do not count it.
    internal = 8,        // No saved pipeline may name it.
  };
  using Builder = std::function<BuiltStage(StageArguments&)>;

  // These return a changed copy.
  StageDefinition reading(Input kind) const;
  StageDefinition with(int more_traits) const;
  // A Python format of its arguments, for `str`. The default is like "BlockShuffleMapDataset".
  StageDefinition printed_as(std::string format) const;

  bool gives_stream = false;
  Input input = Input::any;
  Builder build = nullptr;  // Null if only Python can run it.
  int traits = 0;
  std::string printed = {};
};

// By default each reads one parent: a MapDataset, and a dataset of either kind.
StageDefinition map_stage(std::string name, std::vector<Parameter> parameters,
                          StageDefinition::Builder build);
StageDefinition stream_stage(std::string name, std::vector<Parameter> parameters,
                             StageDefinition::Builder build);
// Null if there is none.
const StageDefinition* find_stage(std::string_view name, bool gives_stream);

// The parameters that several stages have.
Parameter transform(Role role, std::string name = "transform");
std::vector<Parameter> batch_parameters();
// Those of ReadOptions, and then `more`.
std::vector<Parameter> read_parameters(std::vector<Parameter> more = {});
std::vector<Parameter> repeat_parameters();
std::vector<Parameter> shard_parameters();
// The [index, count] of each shard that was taken of a stream's source, in turn.
Parameter source_shards();
// How many of those a source with so many parts, such as files, takes by its parts. For the others
// it has too few, and takes every nth element.
std::size_t count_shards_by_parts(std::int64_t parts, const std::vector<Shard>& shards);

}  // namespace einkorn
