// A dataset as a graph of named stages: what the C++ API builds, and what a saved pipeline holds.
// A node's arguments have been checked, and hold any seed that was derived, so saving it and
// loading it again gives the same data. Nodes are immutable, and any thread may use one.
#pragma once

#include "einkorn/pipeline/graph/stage_definition.h"

namespace einkorn {

using NodePtr = std::shared_ptr<const DatasetNode>;

inline constexpr int max_stages_in_a_row = 500;

struct DatasetNode {
  bool is_stream() const { return definition->gives_stream; }
  // The stage before it. Null for a first one, also if that joins other datasets.
  const DatasetNode* previous() const;
  // Those that the nearest "with_options" stages set.
  FilterLimits filter_limits() const;

  const StageDefinition* definition = nullptr;
  Dict arguments;
  std::vector<NodePtr> parents;
  std::string place;  // In the file that it came from, if any.
  int depth = 1;
  BuiltStage built;  // Empty if the node was only checked.
};

enum class Mode : std::uint8_t {
  build,
  // For Python, which builds its own datasets. Nothing is opened, and Python's parts are allowed.
  check,
};

// Throws unless there is such a stage that a program or a file may name.
const StageDefinition& stage_named(std::string_view name, bool gives_stream);
// Whether a stage of this name is a stream's when it does not say.
bool is_stream_by_default(std::string_view stage, const DatasetNode* previous);

// `previous` is null for a first stage. One that joins datasets has them among its arguments.
NodePtr make_node(const StageDefinition& definition, Dict arguments, NodePtr previous,
                  GivenBy given_by = GivenBy::program, Mode mode = Mode::build,
                  std::string place = "");

// Throws, and says that `what` needs Python, unless the mode is `check`.
void require_python(Mode mode, const std::string& what);

}  // namespace einkorn
