#include "einkorn/array/formats/image_file.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/array/core/memory_array.h"
#include "einkorn/base/text.h"
#include "einkorn/codec/image/reader.h"
#include "einkorn/codec/image/signatures.h"

namespace einkorn::arrays {
namespace {

// No image within the limit on pixels needs more.
constexpr std::uint64_t max_image_file_bytes = 16 * max_image_pixels;

std::vector<ImageDriverDefinition>& defined_image_drivers() {
  return made_once([] { return new std::vector<ImageDriverDefinition>; });
}

class ImageDriver final : public Driver {
 public:
  ImageDriver(Array pixels, KvStore file, Json spec)
      : pixels_(std::move(pixels)), file_(std::move(file)), spec_(std::move(spec)) {}

  const DataType& dtype() const override { return pixels_.dtype(); }
  IndexDomain domain() const override { return domain_of_shape(shape_of(pixels_.domain())); }
  Json spec(SpecDetail /*detail*/) const override { return spec_; }
  std::optional<KvStore> kvstore() const override { return file_; }

  Schema schema() const override {
    Schema schema;
    schema.set_domain(domain());
    schema.dtype = dtype();
    return schema;
  }

  void read(const IndexTransform& transform, const NdArray& out,
            const FutureState* task) const override {
    pixels_[transform].read_into(out, task);
  }

  void add_parts(const Box& box, std::vector<Part>& parts) const override {
    parts.push_back({this, box, Part::Kind::stored});
  }

 private:
  Array pixels_;
  KvStore file_;
  Json spec_;
};

template <auto OpenReader>
Array decode_image_file(const KvStore& file, const Json& /*spec*/) {
  const Buffer bytes = until_not_replaced([&] {
    const ObjectPtr stored = file.open_value("", Content::data);
    if (!stored) throw NotFoundError("it does not exist");
    if (stored->size() > max_image_file_bytes)
      throw LimitExceededError("it is too large for an image");
    return stored->read(0, stored->size());
  });
  const auto reader = OpenReader(bytes.view(), Strictness::whole_file);
  const PixelType type = reader->colour_type();
  const NdArray pixels = NdArray::allocate(DataType::of(type.dtype),
                                           {reader->height(), reader->width(), type.channels});
  reader->prepare(type, {0, 0, reader->height(), reader->width()});
  reader->read(pixels.data());
  return array_in_memory(pixels, false);
}

// Their members are for TensorStore's encoders, and have no effect.
const ImageDriverRegistration decoded_image_drivers[] = {
    ImageDriverRegistration({"jpeg", {{"quality", 75}}, decode_image_file<open_jpeg>}),
    ImageDriverRegistration({"png", {{"compression_level", -1}}, decode_image_file<open_png>}),
    ImageDriverRegistration(
        {"webp", {{"lossless", true}, {"quality", 95}}, decode_image_file<open_webp>})};

}  // namespace

ImageDriverRegistration::ImageDriverRegistration(ImageDriverDefinition definition) {
  defined_image_drivers().push_back(std::move(definition));
}

const std::vector<ImageDriverDefinition>& image_drivers() { return defined_image_drivers(); }

const ImageDriverDefinition* find_image_driver(std::string_view driver) {
  const auto found = std::ranges::find(image_drivers(), driver, &ImageDriverDefinition::driver);
  return found == image_drivers().end() ? nullptr : &*found;
}

const ImageDriverDefinition* find_image_driver_for(std::string_view start_of_file) {
  return find_image_driver(lower_case(find_image_format(start_of_file).value_or("")));
}

Array open_image_file(const ImageDriverDefinition& definition, const KvStore& file,
                      const Json& spec) {
  Json shown = {{"driver", definition.driver}, {"kvstore", file.spec()}};
  for (const auto& [name, fallback] : definition.members.items()) {
    if (spec.contains(name) && spec[name] != fallback) shown[name] = spec[name];
  }
  try {
    if (!file.open_value("")) throw NotFoundError("it does not exist");
    return Array::of(std::make_shared<ImageDriver>(definition.open(file, spec), file, shown), true,
                     false);
  } catch (const Error& error) {
    throw_error(error.kind(), fmt::format("cannot open the {} image {}: {}", definition.driver,
                                          file.describe(""), error.what()));
  }
}

}  // namespace einkorn::arrays
