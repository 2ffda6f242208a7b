// Users' random-access objects as parts of a pipeline.
#pragma once

#include "bindings/pipeline/reference.h"
#include "einkorn/pipeline/map/source_stage.h"

namespace einkorn::python {

// `reader` is an einkorn._engine.readers.Reader, which is held weakly.
SourcePtr make_python_source(nb::handle reader);

// A user's MapDataset, which gets indices unreduced. The parents only lend it their traits and
// order.
MapStagePtr make_user_stage(nb::handle reader, std::vector<MapStagePtr> parents);

// A user's sampler.
std::shared_ptr<const RecordChooser> make_python_chooser(nb::handle reader);

// The salts for a read of `stage` by Python code: those of the user's stage that this thread is
// running, if that is one of its parents.
Reseeding inherited_reseeding(const MapStage& stage);

}  // namespace einkorn::python
