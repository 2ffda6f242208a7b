// A dataset as a graph of named stages: what the C++ API builds, and what a saved pipeline holds.
// Nodes and parts are immutable, and any thread may use one.
#pragma once

#include "einkorn/pipeline/core/map_stage.h"
#include "einkorn/pipeline/core/op.h"
#include "einkorn/pipeline/graph/stream.h"
#include "einkorn/pipeline/order/seed_walk.h"

namespace einkorn {

namespace arrays {
struct Array;
}

struct DatasetNode;
using NodePtr = std::shared_ptr<const DatasetNode>;

inline constexpr int max_stages_in_a_row = 500;

struct DatasetNode {
  // A random-access dataset is read in order, with the default options.
  StreamStagePtr as_stream() const;
  // Those that the nearest "with_options" stages set.
  FilterLimits filter_limits() const;

  std::string stage;
  Dict parameters;    // With the defaults, and the seed that was derived.
  std::string place;  // In the file that it came from, if any.
  NodePtr parent;
  std::vector<NodePtr> joined;  // What a stage such as mix reads, in place of a parent.
  bool is_stream = false;
  int depth = 1;
  std::optional<Seed> seed;  // Of a "seed" stage.
  bool adds_depth = true;    // For seeds.

  // One of these is set, unless the node was only checked.
  MapStagePtr map;
  StreamStagePtr stream;
};

// A parameter that is not plain data. It has one of the pointers, or none if it was only checked.
struct Part final : Opaque {
  // Null if the value is no part.
  static const Part* in(const Element& value);

  bool open(Element& /*native*/) const override { return false; }
  bool coerce(Element& /*native*/) const override { return false; }
  std::size_t bytes() const override { return 0; }
  std::string type_name() const override { return "Part"; }

  Element description = {};  // None if the op, the dataset or the array says that itself.
  OpPtr op = nullptr;
  SourcePtr source = nullptr;
  NodePtr dataset = nullptr;
  std::shared_ptr<const arrays::Array> array = nullptr;
};

Element op_part(OpPtr op);
Element dataset_part(NodePtr dataset);
Element source_part(SourcePtr source, Dict description);
Element checked_part(Dict description);
// Without a description, it is saved by its URL.
Element array_part(const arrays::Array& array, Element description = {});

enum class Mode : std::uint8_t {
  build,
  // For Python, which builds its own datasets. Nothing is opened, and Python's parts are allowed.
  check,
};

// `description` has "stage" and that stage's parameters, whose transforms, sources, datasets and
// arrays are parts. `parent` is null for the first stage.
NodePtr make_node(Dict description, NodePtr parent, Mode mode = Mode::build,
                  std::string place = "");
// Whether a stage of this name is a stream's when it does not say.
bool is_stream_by_default(std::string_view stage, const NodePtr& parent);

// `description` has "type" and that source's parameters. Returns its part.
Element make_source(Dict description, Mode mode = Mode::build);

// Throws, and says that `what` needs Python, unless the mode is `check`.
void require_python(Mode mode, const std::string& what);

}  // namespace einkorn
