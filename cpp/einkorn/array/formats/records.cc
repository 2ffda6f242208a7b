#include "einkorn/array/formats/records.h"

#include "einkorn/base/error.h"

namespace einkorn::arrays {
namespace {

Field raw_bytes(std::size_t size) { return whole_field({DataType::named("byte"), false, size}); }

}  // namespace

Record Record::plain(const NumpyType& type) {
  const Field field = whole_field(type);
  return {{{"", field}}, field.record_size};
}

void Record::append(const std::string& name, const Record& part, const Indices& shape) {
  if (part.size == 0) throw InvalidArgumentError("a record has no fields");
  const auto bytes =
      static_cast<std::size_t>(checked_product(shape, static_cast<Index>(part.size)));
  if (size + bytes > max_block_bytes) throw LimitExceededError("a record takes more than 4 GiB");
  const bool is_opaque = !shape.empty() && !part.is_plain();
  for (auto [inner, field] :
       is_opaque ? decltype(fields){{"", raw_bytes(part.size)}} : part.fields) {
    if (field.dtype.is_variable()) {
      throw UnsupportedError("a record cannot have a field of variable size");
    }
    field.offset += size;
    field.inner_shape.insert(field.inner_shape.begin(), shape.begin(), shape.end());
    fields.emplace_back(inner.empty() ? name : name + "." + inner, field);
  }
  size += bytes;
}

Field Record::choose(const Json& spec) const {
  if (size == 0) throw InvalidArgumentError("a record has no fields");
  if (bool_member(spec, "open_as_void", false) && !fields[0].second.dtype.is_variable()) {
    return raw_bytes(size);
  }
  const Json& wanted = member(spec, "field");
  std::string names;
  for (auto [name, field] : fields) {
    field.record_size = size;
    if (wanted == Json(name) || (wanted.is_null() && fields.size() == 1)) return field;
    names += " " + quote(name);
  }
  refuse_json("field", wanted, is_plain() ? "absent for a plain dtype" : "one of" + names);
}

void keep_field_choice(const Json& spec, Json& members) {
  for (const char* name : {"field", "open_as_void"}) {
    if (!member(spec, name).is_null()) members[name] = spec[name];
  }
}

}  // namespace einkorn::arrays
