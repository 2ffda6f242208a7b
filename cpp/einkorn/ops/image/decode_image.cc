#include <fmt/core.h>

#include "einkorn/ops/image/image_op.h"

namespace einkorn::ops {
namespace {

constexpr std::string_view reading_advice =
    "read the file first, in a map that calls pathlib.Path(path).read_bytes()";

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

class DecodingOp : public ImageOp {
 public:
  DecodingOp(std::string name, KeyList keys, std::optional<bool> strict, FileDecoding decoding)
      : ImageOp(std::move(name), std::move(keys)), decoding_(decoding), strict_(strict) {
    if (strict) decoding_.strictness = *strict ? Strictness::whole_file : Strictness::lenient;
  }

  bool decodes() const final { return true; }

  void plan(PendingImages& images, Random* /*random*/) const final {
    for_each_key([&](const std::string& key) {
      images.add(key, PendingImage(file_in(value_at(images.element(), key)), decoding_));
    });
  }

 protected:
  FileDecoding decoding_;
  std::optional<bool> strict_;
};

class DecodeImage final : public DecodingOp {
 public:
  DecodeImage(std::optional<int> channels, KeyList keys, std::optional<bool> strict, bool orient,
              std::optional<DType> dtype)
      : DecodingOp("DecodeImage", std::move(keys), strict,
                   {.channels = channels, .dtype = dtype, .orients = orient}) {
    if (channels && (*channels < 1 || *channels > 4)) {
      refuse("channels must be 1, 2, 3 or 4, not " + std::to_string(*channels));
    }
    if (dtype && dtype != DType::uint8 && dtype != DType::uint16) {
      refuse(fmt::format("dtype must be uint8 or uint16, not {}; Normalize and Cast give others",
                         dtype_name(*dtype)));
    }
  }

  std::optional<Dict> parameters() const override {
    Dict saved = with_keys({{"channels", decoding_.channels}});
    if (decoding_.dtype) set_field(saved, "dtype", make_value(decoding_.dtype));
    if (!decoding_.orients) set_field(saved, "orient", false);
    if (strict_) set_field(saved, "strict", make_value(strict_));
    return saved;
  }
};

class DecodeMask final : public DecodingOp {
 public:
  DecodeMask(KeyList keys, std::optional<bool> strict, bool orient)
      : DecodingOp("DecodeMask", std::move(keys), strict, {.orients = orient, .is_mask = true}) {}

  std::optional<Dict> parameters() const override {
    Dict saved = with_keys({});
    if (decoding_.orients) set_field(saved, "orient", true);
    if (strict_) set_field(saved, "strict", make_value(strict_));
    return saved;
  }
};

}  // namespace

OpPtr decode_image(std::optional<int> channels, KeyList keys, std::optional<bool> strict,
                   bool orient, std::optional<DType> dtype) {
  return std::make_shared<DecodeImage>(channels, std::move(keys), strict, orient, dtype);
}

OpPtr decode_mask(KeyList keys, std::optional<bool> strict, bool orient) {
  return std::make_shared<DecodeMask>(std::move(keys), strict, orient);
}

OpPtr load_decode_image(Parameters& parameters) {
  const auto channels = parameters.get<std::optional<int>>("channels", 3);
  KeyList keys = load_keys(parameters);
  const auto dtype = parameters.get<std::optional<DType>>("dtype", {});
  const bool orient = parameters.get<bool>("orient", true);
  const auto strict = parameters.get<std::optional<bool>>("strict", {});
  return decode_image(channels, std::move(keys), strict, orient, dtype);
}

OpPtr load_decode_mask(Parameters& parameters) {
  KeyList keys = load_keys(parameters);
  const bool orient = parameters.get<bool>("orient", false);
  return decode_mask(std::move(keys), parameters.get<std::optional<bool>>("strict", {}), orient);
}

}  // namespace einkorn::ops
