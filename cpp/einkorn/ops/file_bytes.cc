#include "einkorn/ops/file_bytes.h"

#include <fmt/core.h>

#include "einkorn/base/error.h"
#include "einkorn/pipeline/core/lent_file.h"

namespace einkorn::ops {
namespace {

constexpr std::string_view reading_advice =
    "read the file first, with FileDataSource or in a map that calls read_bytes()";

// Hugging Face's image columns hold {"bytes": ..., "path": ...}.
Element& unwrap_file(Element& value) {
  value.coerce();
  auto* dict = value.get<Dict>();
  Element* bytes = dict != nullptr ? dict->find("bytes") : nullptr;
  if (bytes == nullptr) return value;
  const Element* path = dict->find("path");
  if (dict->values.size() != (path != nullptr ? 2 : 1)) return value;
  if (bytes->is_none() && path != nullptr && path->get<String>() != nullptr) {
    throw WrongTypeError(fmt::format("it has the path {}, but no bytes; {}",
                                     quote(path->get<String>()->buffer.view()), reading_advice));
  }
  bytes->coerce();
  return *bytes;
}

}  // namespace

const Buffer& file_in(Element& given) {
  Element& value = unwrap_file(given);
  if (const auto* text = value.get<String>()) {
    throw WrongTypeError(fmt::format("expected the bytes of a file, but got the string {}; {}",
                                     quote(text->buffer.view()), reading_advice));
  }
  const auto* array = value.get<Tensor>();
  const bool is_file = array != nullptr && array->dtype == DType::uint8 && array->shape.rank() == 1;
  return is_file ? array->buffer : value.as_bytes();
}

MediaFile media_in(Element& given) {
  const auto* opaque = given.get<OpaquePtr>();
  const auto* lent = opaque != nullptr ? dynamic_cast<const LentFile*>(opaque->get()) : nullptr;
  return lent != nullptr ? lent->open_file() : MediaFile(file_in(given));
}

}  // namespace einkorn::ops
