// The stream stages that only Python can run. Their builders are in python/einkorn/_dataset.
#include "einkorn/pipeline/graph/stage_definition.h"

namespace einkorn {
namespace {

constexpr auto no_input = StageDefinition::Input::nothing;
constexpr int lazy_and_same = StageDefinition::lazy | StageDefinition::keeps_elements;

// A user's own dataset, which a saved pipeline only names.
const Registered stream_placeholder =
    stream_stage("placeholder", {text("name")}, nullptr).reading(no_input);

const Registered iterable = stream_stage("iterable",
                                         {object("placeholder", Holds::placeholder, "source"),
                                          flag("hugging_face").by_default(false), source_shards()},
                                         nullptr)
                                .reading(no_input);

const Registered to_torch =
    stream_stage("to_torch", {text("device").or_none(), flag("pin_memory").by_default(false)},
                 nullptr)
        .with(lazy_and_same)
        .printed_as("TorchIterDataset");

const Registered device_put =
    stream_stage("device_put", {object("placeholder", Holds::placeholder, "device").or_none()},
                 nullptr)
        .with(lazy_and_same);

// A Python iterator that `open` makes. Its parents only lend their order to saved states.
const Registered python_stream =
    stream_stage("python_stream", {object("open", Holds::unsaved)}, nullptr)
        .reading(StageDefinition::Input::datasets)
        .with(StageDefinition::lazy | StageDefinition::internal);

}  // namespace
}  // namespace einkorn
