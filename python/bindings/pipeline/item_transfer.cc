#include "bindings/pipeline/item_transfer.h"

#include <algorithm>
#include <cstring>

#include "bindings/convert.h"
#include "bindings/errors.h"
#include "bindings/pipeline/generators.h"
#include "einkorn/base/error.h"
#include "einkorn/pipeline/core/stack.h"

namespace einkorn::python {
namespace {

// The part from `record_index` on is sent only for an item with metadata.
struct ItemFields {
  std::int64_t index;
  std::int64_t record;
  std::int32_t source;  // Negative for none.
  std::int32_t rows;
  std::int32_t dropped_by;
  bool failed;
  ErrorExtent extent;
  bool was_sound;
  bool was_ignored;  // Its error travels in place of the value.
  bool has_record_key;
  bool has_philox;
  bool has_users_generator;  // It travels in a pair with the value.
  std::int64_t record_index;
  std::int64_t record_key;
  Philox philox;
};
constexpr std::size_t short_fields = offsetof(ItemFields, record_index);

nb::bytes encode_fields(const Item& item, const std::vector<const Source*>& sources) {
  ItemFields fields{};
  const auto source = std::ranges::find(sources, item.origin.source);
  fields.index = capped_size(item.index);
  fields.record = item.origin.record;
  fields.source =
      source == sources.end() ? -1 : static_cast<std::int32_t>(source - sources.begin());
  fields.rows = item.rows;
  fields.dropped_by = item.dropped_by;
  fields.failed = static_cast<bool>(item.error);
  fields.extent = item.extent;
  fields.was_sound = item.was_sound;
  fields.was_ignored = static_cast<bool>(item.ignored);
  if (!item.metadata) return nb::bytes(&fields, short_fields);
  const RecordMetadata& metadata = *item.metadata;
  fields.has_record_key = metadata.record_key.has_value();
  fields.has_philox = metadata.philox.has_value();
  fields.has_users_generator = metadata.users_generator != nullptr;
  fields.record_index = metadata.index;
  fields.record_key = metadata.record_key.value_or(0);
  fields.philox = metadata.philox.value_or(Philox());
  return nb::bytes(&fields, sizeof fields);
}

// An input's own error stays in the parent. A worker needs only to know whose fault it was.
std::exception_ptr stand_in_for(Blame blame) {
  const std::string message = "the element failed earlier";
  if (blame == Blame::element) return std::make_exception_ptr(InvalidArgumentError(message));
  if (blame == Blame::damage) return std::make_exception_ptr(CorruptDataError(message));
  return std::make_exception_ptr(WorkerError(message));
}

nb::object encode_value(const Item& item, bool with_errors) {
  if (item.ignored) return to_exception(item.ignored);
  if (!item.error) return to_python(item.value);
  return with_errors ? to_exception(item.error)
                     : nb::cast(std::min(blame_for(item.error), Blame::job));
}

void decode_item(const nb::bytes& bytes, nb::object value,
                 const std::vector<const Source*>& sources, Item& item) {
  ItemFields fields{};
  std::memcpy(static_cast<void*>(&fields), bytes.data(), std::min(bytes.size(), sizeof fields));
  item.index = fields.index;
  if (fields.source >= 0)
    item.origin = {sources.at(static_cast<std::size_t>(fields.source)), fields.record};
  item.rows = fields.rows;
  item.dropped_by = fields.dropped_by;
  item.extent = fields.extent;
  item.was_sound = fields.was_sound;
  item.metadata.reset();
  if (bytes.size() > short_fields) {
    item.metadata = std::make_unique<RecordMetadata>();
    item.metadata->index = fields.record_index;
    if (fields.has_record_key) item.metadata->record_key = fields.record_key;
    if (fields.has_philox) item.metadata->philox = fields.philox;
    if (fields.has_users_generator) {
      set_generator(*item.metadata, value[1]);
      value = nb::object(value[0]);
    }
  }
  if (fields.was_ignored) {
    item.value = {};
    item.ignored = item.error ? std::exchange(item.error, nullptr) : from_exception(value);
  } else if (!fields.failed) {
    item.error = nullptr;
    item.value = wrap(value);
    if (item.rows > 0) make_batch_native(item.value);
  } else if (!item.error) {
    item.value = {};
    item.error =
        nb::isinstance<Blame>(value) ? stand_in_for(nb::cast<Blame>(value)) : from_exception(value);
  }
}

}  // namespace

nb::object items_to_python(Run items, const std::vector<const Source*>& sources, bool with_errors) {
  nb::list fields;
  nb::list values;
  for (Item& item : items) {
    if (with_errors) item.locate_error();
    fields.append(encode_fields(item, sources));
    const nb::object value = encode_value(item, with_errors);
    values.append(item.metadata && item.metadata->users_generator
                      ? nb::make_tuple(value, generator_of(*item.metadata))
                      : value);
  }
  return nb::make_tuple(fields, values);
}

void items_from_python(nb::handle encoded, const std::vector<const Source*>& sources, Run items) {
  const nb::list fields = encoded[0];
  const nb::list values = encoded[1];
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (fields[i].is_none()) {
      items[i].value = {};
      items[i].error = from_exception(values[i]);
    } else {
      decode_item(nb::borrow<nb::bytes>(fields[i]), values[i], sources, items[i]);
    }
  }
}

}  // namespace einkorn::python
