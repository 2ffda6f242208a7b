#include "einkorn/array/open/open.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/array/formats/image_file.h"
#include "einkorn/array/formats/json_value.h"
#include "einkorn/array/open/lone_file.h"
#include "einkorn/array/views/views.h"
#include "einkorn/json/transforms.h"

namespace einkorn::arrays {
namespace {

const ArrayFormat* detect_format(const KvStore& folder) {
  std::vector<std::string_view> keys;
  for (const ArrayFormat* format : stored_formats()) keys.push_back(format->metadata_key());
  const auto found = folder.find_first(keys);
  return found ? stored_formats()[*found] : nullptr;
}

[[noreturn]] void refuse_missing_array(const KvStore& folder) {
  const bool is_group = std::ranges::any_of(stored_formats(), [&](const ArrayFormat* format) {
    const std::string_view key = format->group_key();
    return !key.empty() && key != format->metadata_key() && folder.open_value(key);
  });
  throw NotFoundError(fmt::format("there is no array at {}{}", folder.describe(""),
                                  is_group ? "; it is a group, so use open_group" : ""));
}

OpenMode parse_open_mode(const Json& spec, bool writable) {
  OpenMode mode;
  mode.create = bool_member(spec, "create", false);
  mode.open = bool_member(spec, "open", !mode.create);
  mode.delete_existing = bool_member(spec, "delete_existing", false);
  mode.assume_metadata = bool_member(spec, "assume_metadata", false) ||
                         bool_member(spec, "assume_cached_metadata", false);
  if (mode.delete_existing && (!mode.create || mode.open || mode.assume_metadata)) {
    throw InvalidArgumentError(
        "delete_existing needs create, and cannot go with open or assume_metadata");
  }
  if (!mode.open && !mode.create) throw InvalidArgumentError("either open or create must be true");
  if (mode.create && !writable)
    throw InvalidArgumentError("an array that is created must be writable");
  return mode;
}

KvStore kvstore_of(const Json& spec, const OpenOptions& options) {
  if (!spec.contains("kvstore")) throw InvalidArgumentError("the spec has no kvstore");
  return KvStore::open(spec["kvstore"], options.context).with_transaction(options.transaction);
}

Array open_image(const ImageDriverDefinition& driver, const KvStore& file, const Json& spec,
                 const OpenOptions& options) {
  if (options.write == true || bool_member(spec, "create", false)) {
    throw UnsupportedError(fmt::format("the {} driver only reads", driver.driver));
  }
  Array image = open_image_file(driver, file, spec);
  image.schema().merge(driver_schema(spec));
  return image;
}

Array open_stored(Json spec, const Schema& schema, const OpenOptions& options, bool readable,
                  bool writable) {
  KvStore folder = through_named_zip(kvstore_of(spec, options).subfolder(""));
  const OpenMode mode = parse_open_mode(spec, writable);
  const ArrayFormat* format = find_format(spec["driver"].text());
  if (format == nullptr && (!mode.open || mode.assume_metadata)) {
    throw InvalidArgumentError(R"(a new array needs a driver, as in "file:///data/|zarr3:")");
  }
  if (format == nullptr) format = detect_format(folder);
  if (const auto file = format == nullptr ? find_lone_file(folder) : std::nullopt) {
    if (const auto* image = find_image_driver_for(file->start.view()))
      return open_image(*image, file->file, spec, options);
    folder = enter_zip(*file).value_or(folder);
    format = detect_format(folder);
  }
  if (format == nullptr) refuse_missing_array(folder);
  format->refine_spec(spec, schema);
  return Array::of(open_chunked(*format, folder, spec, schema, mode), readable, writable);
}

Array open_view(const Json& spec, const Schema& schema, const OpenOptions& options) {
  Array array;
  if (spec["driver"] == "stack") {
    std::vector<Array> layers;
    for (const Json& layer : member(spec, "layers")) layers.push_back(open(layer, options));
    return overlay(std::move(layers), schema);
  }
  if (const auto* image = find_image_driver(spec["driver"].text())) {
    return open_image(*image, kvstore_of(spec, options), spec, options);
  }
  if (spec["driver"] == "json") {
    array = Array::of(
        open_json_value(kvstore_of(spec, options), string_member(spec, "json_pointer", "")), true,
        true);
  } else if (spec["driver"] == "downsample") {
    Json base = member(spec, "base");
    if (schema.dtype) base = update_spec(base, {{"schema", {{"dtype", schema.dtype->name}}}});
    array = downsample(open(base, options),
                       as_integers(member(spec, "downsample_factors"), "downsample_factors", 1),
                       as_string(member(spec, "downsample_method"), "downsample_method"));
  } else if (!schema.dtype) {
    throw InvalidArgumentError(
        fmt::format("the {} driver needs a dtype", dump_strict_json(spec["driver"])));
  } else if (spec["driver"] == "cast") {
    array = cast(open(member(spec, "base"), options), *schema.dtype);
  } else {
    array =
        array_in_memory(NdArray::from_json(*schema.dtype, member(spec, "array"), schema.rank), true)
            .with_transaction(options.transaction);
  }
  array.schema().merge(schema);
  return array;
}

}  // namespace

Array open(const Json& given, const OpenOptions& given_options) {
  const Json spec = normalize_spec(given);
  OpenOptions options = given_options;
  if (options.store_context) {
    options.context = Context::with_stores_of(
        options.store_context, options.context ? options.context : options.store_context);
    options.store_context = nullptr;
  }
  options.context = Context::for_spec(spec, options.context);
  const bool readable = options.read.value_or(options.write != true);
  const bool writable = options.write.value_or(options.read != true);
  if (!readable && !writable) throw InvalidArgumentError("either read or write must be true");
  const Schema schema = driver_schema(spec);
  const bool is_stored = spec["driver"] == "auto" || find_format(spec["driver"].text()) != nullptr;
  Array array = is_stored ? open_stored(spec, schema, options, readable, writable)
                          : open_view(spec, schema, options);
  array.readable = array.readable && readable;
  array.writable = array.writable && writable;
  return spec.contains("transform") ? array[transform_from_json(spec["transform"])] : array;
}

}  // namespace einkorn::arrays
