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
  DecodingOp(Parameters& given, FileDecoding decoding) : ImageOp(given), decoding_(decoding) {
    decoding_.orients = given.get<bool>("orient");
    decoding_.strictness = strictness_of(given.get<std::optional<bool>>("strict"));
  }

  bool decodes() const final { return true; }

  void plan(PendingImages& images, Random* /*random*/) const final {
    for_each_key([&](const std::string& key) {
      images.add(key, PendingImage(file_in(value_at(images.element(), key)), decoding_));
    });
  }

 protected:
  FileDecoding decoding_;
};

class DecodeImage final : public DecodingOp {
 public:
  explicit DecodeImage(Parameters& given)
      : DecodingOp(given, {.channels = given.get<std::optional<int>>("channels"),
                           .dtype = given.get<std::optional<DType>>("dtype")}) {
    const std::optional<DType> dtype = decoding_.dtype;
    if (dtype && dtype != DType::uint8 && dtype != DType::uint16) {
      refuse(fmt::format("dtype must be uint8 or uint16, not {}; Normalize and Cast give others",
                         dtype_name(*dtype)));
    }
  }
};

class DecodeMask final : public DecodingOp {
 public:
  explicit DecodeMask(Parameters& given) : DecodingOp(given, {.is_mask = true}) {}
};

const Registered decode_image =
    define_op<DecodeImage>("DecodeImage",
                           {integer("channels").at_least(1).at_most(4).by_default(3).or_none(),
                            keys(), flag("strict").or_none().keyword_only(),
                            flag("orient").by_default(true), number_dtype("dtype").or_none()},
                           R"doc(
Decodes a JPEG, PNG or WebP file to upright pixels of shape (height, width, channels).

`channels` is 1 (grey), 2 (grey and alpha), 3 (RGB) or 4 (RGBA), and those are uint8. None gives
what the file has, in its own depth. `dtype` asks for uint8 or uint16. With `orient=False`, the
EXIF orientation is not applied.

If a crop follows, only that part of a JPEG is decoded, and damage that shows on the way there
is an error. `strict=True` checks the whole file, and `strict=False` lets damage pass.

>>> import io
>>> from PIL import Image
>>> from einkorn import ops
>>> Image.new("L", (4, 2)).save(file := io.BytesIO(), "PNG")
>>> ops.DecodeImage().map(file.getvalue()).shape
(2, 4, 3)
)doc");

const Registered decode_mask = define_op<DecodeMask>(
    "DecodeMask",
    {keys(), flag("strict").or_none().keyword_only(), flag("orient").by_default(false)}, R"doc(
Decodes an image of labels to its stored values, of shape (height, width).

A palette gives its indices and not its colours, and 16 bits stay whole. The ops that resize
then take the nearest pixel for it. `orient` and `strict` are as for `DecodeImage`.

>>> import io
>>> from PIL import Image
>>> from einkorn import ops
>>> mask = Image.frombytes("P", (2, 1), bytes([0, 15]))
>>> mask.putpalette(range(48))
>>> mask.save(file := io.BytesIO(), "PNG")
>>> ops.Compose([ops.DecodeMask(), ops.Resize((1, 4))])(file.getvalue()).tolist()
[[0, 0, 15, 15]]
)doc");

}  // namespace
}  // namespace einkorn::ops
