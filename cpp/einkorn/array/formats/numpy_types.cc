#include "einkorn/array/formats/numpy_types.h"

#include <fmt/core.h>

#include <charconv>

#include "einkorn/base/text.h"

namespace einkorn::arrays {
namespace {

// In the order of DType.
constexpr std::string_view numpy_codes[] = {"b1", "i1", "i2", "i4", "i8", "u1", "u2",
                                            "u4", "u8", "f2", "f4", "f8", "c8", "c16"};

}  // namespace

NumpyType NumpyType::parse(const std::string& text) {
  if (const auto named = find_dtype(text)) return {DataType::of(*named)};
  const bool big = text.starts_with('>');
  const std::string code = text.substr(text.find_first_of("<>|") == 0 ? 1 : 0);
  for (std::size_t i = 0; i < std::size(numpy_codes); ++i) {
    if (code == numpy_codes[i]) return {DataType::of(static_cast<DType>(i)), big};
  }
  if (code.starts_with("M8")) return {DataType::named("datetime64" + code.substr(2)), big};
  if (code.starts_with("m8")) return {DataType::named("timedelta64" + code.substr(2)), big};
  if (code.starts_with('U')) return {DataType::named(code), big};
  Index length = 0;
  if (code.find_first_of("SV") == 0 &&
      std::from_chars(code.data() + 1, code.data() + code.size(), length).ptr ==
          code.data() + code.size() &&
      length > 0 && length <= INT32_MAX) {
    return {DataType::named(code[0] == 'S' ? "char" : "byte"), false, length};
  }
  throw UnsupportedError(fmt::format("the data type {} is not supported", quote(text)));
}

std::string NumpyType::text_of(const DataType& dtype) {
  if (dtype.kind == DataType::Kind::json) throw UnsupportedError("Zarr has no type for JSON");
  if (dtype.is_variable()) return "|O";
  if (dtype.kind == DataType::Kind::utf32) return "<" + dtype.name;
  if (dtype.kind == DataType::Kind::time) {
    return (dtype.name[0] == 'd' ? "<M8" : "<m8") + dtype.name.substr(dtype.name.find('4') + 1);
  }
  if (!dtype.is_number()) {
    throw InvalidArgumentError(
        fmt::format(R"(give an array of {} a dtype such as "|S8" in its metadata)", dtype.name));
  }
  if (dtype.number >= DType::bfloat16) return dtype.name;
  return fmt::format("{}{}", dtype.size == 1 ? '|' : '<',
                     numpy_codes[static_cast<int>(dtype.number)]);
}

std::string fill_from_base64(const Json& text) {
  std::optional<std::string> bytes = from_base64(as_string(text, "the fill value"));
  if (!bytes) refuse_json("the fill value", text, "in base64");
  return std::move(*bytes);
}

}  // namespace einkorn::arrays
