#include "einkorn/saving/saved_arrays.h"

#include "einkorn/array/open/open.h"
#include "einkorn/definition/parameters.h"
#include "einkorn/json/transforms.h"
#include "einkorn/saving/json_text.h"

namespace einkorn {

std::optional<Dict> describe_array(const arrays::Array& array) {
  const std::optional<arrays::KvStore> folder = array.driver->kvstore();
  if (!folder || folder->store->memory_identity() != nullptr || array.driver->transaction() ||
      array.driver->base(array.transform)) {
    return std::nullopt;
  }
  const Json place = normalize_kvstore_spec(folder->spec());
  if (normalize_kvstore_spec(kvstore_url(place)) != place) return std::nullopt;
  const arrays::Array whole = arrays::Array::of(array.driver, true, false);
  Dict description;
  try {
    description = make_dict({{"url", arrays::spec_url(whole.spec(arrays::SpecDetail::minimal))}});
  } catch (const UnsupportedError&) {
    return std::nullopt;
  }
  if (array.transform != whole.transform) {
    set_field(description, "transform",
              read_json_text(dump_json(arrays::transform_to_json(array.transform))));
  }
  return description;
}

arrays::Array open_described_array(const Dict& description) {
  Parameters parameters("an array", description);
  const auto url = parameters.get<std::string>("url");
  const auto transform = parameters.get<Element>("transform", {});
  parameters.finish();
  arrays::Array whole = arrays::open(Json(url), {.read = true, .write = false});
  if (transform.is_none()) return whole;
  return whole[arrays::transform_from_json(parse_json(write_json_text(transform)))];
}

}  // namespace einkorn
