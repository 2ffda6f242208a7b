// Stores tensors as one safetensors file, or as a folder of them, from any number of hosts.
//
// A file appears whole. In a folder, every file that would replace one is staged first, the old
// index is removed before any is, and the new index comes last. So a kill leaves the old model, the
// new one, or none that loads. With several hosts, a temporary checkpoint beside the files holds
// what is relayed (tensors.h), and is where they meet.
#pragma once

#include "einkorn/checkpoint/safetensors/tensors.h"
#include "einkorn/checkpoint/save.h"

namespace einkorn::checkpoint::safetensors {

// As checkpoint::save. `place` is a file if its name says so, and the tensors must then fit in one.
// Of the description, it uses the outline, what must be agreed, and the metadata.
Future<Done> publish(const KvStore& place, std::shared_ptr<Tensors> tensors,
                     Description description, SaveOptions options);

}  // namespace einkorn::checkpoint::safetensors
