// What the function of a stage gets: it reads the stage's parameters, and then says how to make it.
#pragma once

#include <span>

#include "einkorn/definition/parameters.h"
#include "einkorn/pipeline/core/step.h"
#include "einkorn/registry/node.h"

namespace einkorn {

class StageReader : public Parameters {
 public:
  StageReader(Dict values, DatasetNode& node, Mode mode)
      : Parameters(node.stage, std::move(values)), node_(node), mode_(mode) {}

  // It calls `make`, which returns a MapStagePtr or a StreamStagePtr, unless it is only checking.
  template <typename Make>
  void build(Make make) {
    node_.parameters = finish();
    if (mode_ == Mode::build) keep(make());
  }
  // In place of build, for a stage that only Python can run.
  void build_in_python(const std::string& what) {
    require_python(mode_, what);
    node_.parameters = finish();
  }

  DatasetNode& node() const { return node_; }
  const MapStagePtr& map() const { return node_.parent->map; }
  StreamStagePtr stream() const { return node_.parent->as_stream(); }

  // Reads "datasets". The two after it are for `make`.
  void join_datasets();
  std::vector<MapStagePtr> joined_maps() const;
  std::vector<StreamStagePtr> joined_streams() const;

  // Valid while this is. Null if it is optional and absent.
  const Part* part(std::string_view name, bool is_required = true);
  // The same, and checks that the op is for that role.
  const Part* transform(std::string_view name, Role role, bool is_required = true);

  // These read "seed", and derive one if it is absent.
  Seed wide_seed();
  std::uint32_t narrow_seed();

 private:
  void keep(MapStagePtr stage) { node_.map = std::move(stage); }
  void keep(StreamStagePtr stage) { node_.stream = std::move(stage); }
  void resolve_seed();

  DatasetNode& node_;
  Mode mode_;
};

struct StageKind {
  enum class Input : std::uint8_t { nothing, random_access, any };

  std::string_view name;
  Input input;
  void (*read)(StageReader&);
};

std::span<const StageKind> map_stage_kinds();
std::span<const StageKind> stream_stage_kinds();

// Checks "read_options", which Python passes to PyArrow.
void read_parquet_options(Parameters& parameters);

std::string_view role_name(Role role);

// The stages that both kinds of dataset have.
void read_step(StageReader& in);
void read_flat_map(StageReader& in);
void read_ignore_errors(StageReader& in);
void read_batch(StageReader& in);
void read_seed(StageReader& in);
void read_placeholder(StageReader& in);

}  // namespace einkorn
