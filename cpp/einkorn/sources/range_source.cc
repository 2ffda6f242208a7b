#include "einkorn/pipeline/map/source_stage.h"
#include "einkorn/sources/source_definition.h"

namespace einkorn {
namespace {

SourcePtr open_range(Parameters& given) {
  return make_range_source(given.get<std::int64_t>("start"), given.get<std::int64_t>("stop"),
                           given.get<std::int64_t>("step"));
}

const Registered range_source =
    define_source("RangeDataSource", {integer("start"), integer("stop"), integer("step")}, R"doc(
The integers of Python's `range`.

>>> import einkorn as ek
>>> ek.sources.RangeDataSource(10, 20, 2)[1]
12
)doc",
                  open_range);

}  // namespace
}  // namespace einkorn
