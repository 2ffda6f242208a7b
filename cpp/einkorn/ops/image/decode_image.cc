#include <fmt/core.h>

#include "einkorn/base/interpreter.h"
#include "einkorn/ops/file_bytes.h"
#include "einkorn/ops/image/image_op.h"
#include "einkorn/ops/memory.h"

namespace einkorn::ops {
namespace {

struct FileDecoding {
  std::optional<int> channels = std::nullopt;  // By default, what the file has.
  std::optional<DType> dtype = std::nullopt;   // By default, uint8 if there are `channels`.
  Strictness strictness = Strictness::decoded_rows;
  bool orients = true;
  bool is_draft = false;
  bool is_mask = false;  // The stored values as labels, in place of colours.
};

class ImageFile final : public PixelSource {
 public:
  // Reads the header, or all of the file if it is that strict.
  static PendingImage open(Buffer bytes, const FileDecoding& decoding) {
    unlock_interpreter();
    auto file = std::make_unique<ImageFile>(std::move(bytes), decoding);
    Tensor form{{}, {file->reader_->height(), file->reader_->width()}, file->type_.dtype};
    if (!decoding.is_mask || file->type_.channels > 1)
      form.shape = form.shape.with_trailing(file->type_.channels);
    form.meaning.are_labels = decoding.is_mask;
    return {std::move(file), std::move(form)};
  }

  ImageFile(Buffer bytes, const FileDecoding& decoding)
      : bytes_(std::move(bytes)),
        reader_(open_image(bytes_.view(), decoding.strictness)),
        is_draft_(decoding.is_draft) {
    if (decoding.orients) reader_->orient();
    type_ = decoding.is_mask ? reader_->stored_type() : reader_->colour_type();
    if (decoding.channels) type_ = {*decoding.channels, DType::uint8};
    if (decoding.dtype) type_.dtype = *decoding.dtype;
  }

  Reduction reduce(int most) override { return is_draft_ ? reader_->reduce(most) : Reduction(); }

  PixelRows fetch(std::int64_t /*frame*/, const Region& region, std::uint8_t* spare) override {
    const Region held = reader_->prepare(type_, region);
    const std::size_t stride = held.width * type_.bytes();
    if (spare == nullptr || held != region) {
      decoded_ = scratch(Scratch::decoded, held.height * stride);
      spare = decoded_.data();
    }
    reader_->read(spare);
    return {spare + (region.top - held.top) * stride + (region.left - held.left) * type_.bytes(),
            stride};
  }

 private:
  Buffer bytes_;
  std::unique_ptr<ImageReader> reader_;
  bool is_draft_;
  PixelType type_;
  Buffer decoded_;
};

class DecodingOp : public ImageOp {
 public:
  DecodingOp(Parameters& given, FileDecoding decoding) : ImageOp(given), decoding_(decoding) {
    decoding_.orients = given.get<bool>("orient");
    decoding_.strictness = strictness_of(given.get<std::optional<bool>>("strict"));
  }

  bool decodes() const final { return true; }

  void plan(PendingImages& images, Random* /*random*/) const final {
    for_each_key([&](const std::string& key) {
      images.add(key, ImageFile::open(file_in(value_at(images.element(), key)), decoding_));
    });
  }

 protected:
  FileDecoding decoding_;
};

class DecodeImage final : public DecodingOp {
 public:
  explicit DecodeImage(Parameters& given)
      : DecodingOp(given, {.channels = given.get<std::optional<int>>("channels"),
                           .dtype = given.get<std::optional<DType>>("dtype"),
                           .is_draft = given.get<bool>("draft")}) {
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

const Registered decode_image = define_op<DecodeImage>(
    "DecodeImage",
    {integer("channels").at_least(1).at_most(4).by_default(3).or_none(), keys(),
     flag("strict").or_none().keyword_only(), flag("orient").by_default(true),
     number_dtype("dtype").or_none(), flag("draft").by_default(false)},
    R"doc(
Decodes an image file to upright pixels of shape (height, width, channels).

It reads JPEG, PNG, WebP, GIF, BMP, PPM, TIFF and AVIF, and of an animation the first frame.

`channels` is 1 (grey), 2 (grey and alpha), 3 (RGB) or 4 (RGBA), and those are uint8. None gives
what the file has, in its own depth. `dtype` asks for uint8 or uint16. With `orient=False`, the
EXIF orientation is not applied.

If a crop follows, only that part of a JPEG is decoded, and damage that shows on the way there
is an error. `strict=True` checks the whole file, and `strict=False` lets damage pass. With
`draft=True`, a JPEG that the next ops shrink by two or more is decoded at a half, a quarter or an
eighth of its size, which is faster and changes the pixels slightly.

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
