#include "einkorn/array/formats/zarr3_types.h"

#include <fmt/core.h>

#include "einkorn/array/formats/zarr3_codecs.h"
#include "einkorn/base/error.h"
#include "einkorn/base/text.h"

namespace einkorn::arrays {
namespace {

NumpyType plain_zarr3_type(const std::string& name, const Json& configuration) {
  const auto length = [&] {
    return as_integer(member(configuration, "length_bytes"), "length_bytes", 1, INT32_MAX);
  };
  if (const auto number = find_dtype(name)) return {DataType::of(*number)};
  if (name == "string") return {DataType::named("ustring")};
  if (name == "bytes" || name == "variable_length_bytes") return {DataType::named("string")};
  if (name == "fixed_length_utf32") return {DataType::named(fmt::format("U{}", length() / 4))};
  if (name == "null_terminated_bytes") return {DataType::named("char"), false, length()};
  if (name == "raw_bytes") return {DataType::named("byte"), false, length()};
  if (name == "numpy.datetime64" || name == "numpy.timedelta64") {
    std::string unit = as_string(member(configuration, "unit"), "unit");
    const Index scale = integer_member(configuration, "scale_factor", 1, 1, INT32_MAX);
    if (unit == "\u03bcs") unit = "us";
    if (scale != 1) unit.insert(0, std::to_string(scale));
    return {DataType::named(name.substr(6) + (unit == "generic" ? "" : "[" + unit + "]"))};
  }
  if (name.size() > 1 && name.size() < 10 && name[0] == 'r' &&
      name.find_first_not_of("0123456789", 1) == std::string::npos) {
    const Index bits = std::stoi(name.substr(1));
    if (bits > 0 && bits % 8 == 0) return {DataType::named("byte"), false, bits / 8};
  }
  throw UnsupportedError(fmt::format("the data type {} is not supported", quote(name)));
}

// The names and types of a record's parts, or none. "structured" is zarr-python's older form.
std::vector<std::pair<std::string, Json>> parts_of(const Json& data_type) {
  const auto [name, configuration] = parse_extension(data_type, "data_type");
  if (name != "struct" && name != "structured") return {};
  const Json& fields = member(configuration, "fields");
  if (!fields.is_array() || fields.empty()) refuse_json("fields", fields, "a list of fields");
  std::vector<std::pair<std::string, Json>> parts;
  for (const Json& field : fields) {
    const bool is_pair = field.is_array() && field.size() == 2;
    parts.emplace_back(as_string(is_pair ? field[0] : member(field, "name"), "a field's name"),
                       is_pair ? field[1] : member(field, "data_type"));
  }
  return parts;
}

}  // namespace

Record parse_zarr3_type(const Json& data_type) {
  Record record;
  for (const auto& [name, type] : parts_of(data_type)) record.append(name, parse_zarr3_type(type));
  if (record.size > 0) return record;
  const auto [name, configuration] = parse_extension(data_type, "data_type");
  return Record::plain(plain_zarr3_type(name, configuration));
}

Json zarr3_data_type(const DataType& dtype) {
  if (dtype.is_number()) return dtype.name;
  if (dtype.kind == DataType::Kind::json) throw UnsupportedError("Zarr has no type for JSON");
  if (dtype.is_variable())
    return dtype.kind == DataType::Kind::text ? "string" : "variable_length_bytes";
  if (dtype.kind == DataType::Kind::utf32) {
    return {{"name", "fixed_length_utf32"}, {"configuration", {{"length_bytes", dtype.size}}}};
  }
  if (dtype.kind != DataType::Kind::time) {
    throw InvalidArgumentError(fmt::format(
        R"(give an array of {} a data_type such as "r16" in its metadata)", dtype.name));
  }
  const std::size_t bracket = dtype.name.find('[');
  std::string unit = "generic";
  if (bracket != std::string::npos)
    unit = dtype.name.substr(bracket + 1, dtype.name.size() - bracket - 2);
  const std::size_t digits = unit.find_first_not_of("0123456789");
  return {{"name", "numpy." + dtype.name.substr(0, bracket)},
          {"configuration",
           {{"unit", unit.substr(digits)},
            {"scale_factor", digits > 0 ? parse_json(unit.substr(0, digits)) : Json(1)}}}};
}

std::string parse_zarr3_fill(const Json& data_type, const Json& fill) {
  const Record record = parse_zarr3_type(data_type);
  const Field& first = record.fields[0].second;
  const DataType::Kind kind = first.dtype.kind;
  if (kind == DataType::Kind::text) {
    return fill.is_null() || fill == 0 ? "" : as_string(fill, "fill_value");
  }
  std::string bytes;
  if (fill.is_object() && !record.is_plain()) {
    for (const auto& [name, type] : parts_of(data_type)) {
      bytes += parse_zarr3_fill(type, member(fill, name));
    }
  } else if (!fill.is_null() && record.is_plain() && kind != DataType::Kind::bytes &&
             first.inner_shape.empty()) {
    bytes = element_from_json(first.dtype, fill);
  } else if (fill.is_array()) {
    for (const Json& byte : fill) {
      bytes += static_cast<char>(as_integer(byte, "fill_value", 0, 255));
    }
  } else if (!fill.is_null()) {
    bytes = fill_from_base64(fill);
  }
  if (kind == DataType::Kind::bytes) return bytes;
  if (bytes.size() > record.size) refuse_json("fill_value", fill, "of the data type's size");
  bytes.resize(record.size);
  return bytes;
}

Json zarr3_fill_json(const Json& data_type, std::string_view fill) {
  if (parse_extension(data_type, "data_type").first == "struct") {
    Json parts = Json::object();
    for (const auto& [name, type] : parts_of(data_type)) {
      const std::size_t size = parse_zarr3_type(type).size;
      parts[name] = zarr3_fill_json(type, fill.substr(0, size));
      fill.remove_prefix(size);
    }
    return parts;
  }
  const Record record = parse_zarr3_type(data_type);
  const Field& field = record.fields[0].second;
  if (field.dtype.kind == DataType::Kind::text) return fill;
  if (!record.is_plain() || field.dtype.is_variable() || !field.inner_shape.empty()) {
    return to_base64(fill);
  }
  return element_to_json(field.dtype, reinterpret_cast<const std::uint8_t*>(fill.data()));
}

}  // namespace einkorn::arrays
