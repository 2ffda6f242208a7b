// Index domains and transforms in TensorStore's JSON.
#pragma once

#include "einkorn/index/transform.h"
#include "einkorn/json/members.h"

namespace einkorn::arrays {

Json domain_to_json(const IndexDomain& domain);
IndexDomain domain_from_json(const Json& json);
Json transform_to_json(const IndexTransform& transform);
IndexTransform transform_from_json(const Json& json);

}  // namespace einkorn::arrays
