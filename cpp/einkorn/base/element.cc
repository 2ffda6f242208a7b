#include "einkorn/base/element.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "einkorn/base/error.h"

namespace einkorn {
namespace {

// Gathers nested lists of numbers into a tensor, with the dtype that np.array would choose.
class NumberGatherer {
 public:
  std::optional<Tensor> gather(const Element& root) {
    for (const Element* first = &root; const auto* list = first->get<List>();) {
      shape_ = shape_.with_trailing(static_cast<std::int64_t>(list->values.size()));
      if (list->values.empty()) break;
      first = list->values.data();
    }
    if (!visit(root, 0)) return std::nullopt;
    if (leaves_.empty()) return Tensor::allocate(DType::float64, shape_);
    return leaves_[0]->get<Tensor>() != nullptr ? from_tensors() : from_numbers();
  }

 private:
  bool visit(const Element& element, std::size_t depth) {
    if (depth == shape_.rank()) {
      leaves_.push_back(&element);
      return true;
    }
    const auto* list = element.get<List>();
    return list != nullptr && std::ssize(list->values) == shape_[depth] &&
           std::ranges::all_of(list->values, [&](const Element& e) { return visit(e, depth + 1); });
  }

  std::optional<Tensor> from_tensors() {
    const Tensor& first = *leaves_[0]->get<Tensor>();
    for (const std::int64_t size : first.shape) shape_ = shape_.with_trailing(size);
    Tensor tensor = Tensor::allocate(first.dtype, shape_);
    std::uint8_t* out = tensor.buffer.data();
    for (const Element* leaf : leaves_) {
      const auto* part = leaf->get<Tensor>();
      if (part == nullptr || part->dtype != first.dtype || part->shape != first.shape) return {};
      out = std::copy_n(part->buffer.data(), part->buffer.size(), out);
    }
    return tensor;
  }

  std::optional<Tensor> from_numbers() {
    DType dtype = DType::boolean;
    for (const Element* leaf : leaves_) {
      if (leaf->get<double>() != nullptr) {
        dtype = DType::float64;
      } else if (leaf->get<std::int64_t>() != nullptr) {
        dtype = std::max(dtype, DType::int64);
      } else if (leaf->get<bool>() == nullptr) {
        return std::nullopt;
      }
    }
    if (dtype == DType::boolean) return filled<bool>(dtype);
    return dtype == DType::int64 ? filled<std::int64_t>(dtype) : filled<double>(dtype);
  }

  template <typename T>
  Tensor filled(DType dtype) {
    Tensor tensor = Tensor::allocate(dtype, shape_);
    std::ranges::transform(leaves_, tensor.data<T>(), [](const Element* leaf) {
      if (const auto* real = leaf->get<double>()) return static_cast<T>(*real);
      if (const auto* integer = leaf->get<std::int64_t>()) return static_cast<T>(*integer);
      return static_cast<T>(*leaf->get<bool>());
    });
    return tensor;
  }

  Shape shape_;
  std::vector<const Element*> leaves_;
};

std::size_t total_bytes(const std::vector<Element>& values) {
  std::size_t total = 0;
  for (const Element& value : values) total += value.bytes();
  return total;
}

}  // namespace

Opaque::~Opaque() = default;

Element::Element(const Element& other) = default;
Element::Element(Element&& other) noexcept = default;
Element& Element::operator=(const Element& other) = default;
Element& Element::operator=(Element&& other) noexcept = default;
Element::~Element() = default;

Keys make_keys(std::vector<std::string> names) {
  return std::make_shared<const std::vector<std::string>>(std::move(names));
}

const Element* Dict::find(std::string_view key) const {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if ((*keys)[i] == key) return &values[i];
  }
  return nullptr;
}

Element* Dict::find(std::string_view key) {
  return const_cast<Element*>(std::as_const(*this).find(key));
}

const Element& Dict::at(std::string_view key) const {
  if (const Element* value = find(key)) return *value;
  throw MissingKeyError(
      fmt::format("there is no key {}; {}", quote(key),
                  values.empty() ? "the dict is empty" : "the keys are " + list_keys(*keys)));
}

Element& Dict::at(std::string_view key) {
  return const_cast<Element&>(std::as_const(*this).at(key));
}

void Element::open() {
  Element native;
  if (const auto* opaque = get<OpaquePtr>(); opaque != nullptr && (*opaque)->open(native)) {
    *this = std::move(native);
  }
}

void Element::coerce() {
  Element native;
  if (const auto* opaque = get<OpaquePtr>(); opaque != nullptr && (*opaque)->coerce(native)) {
    *this = std::move(native);
  }
}

Dict& Element::as_dict() {
  coerce();
  if (auto* dict = get<Dict>()) return *dict;
  throw WrongTypeError("expected a dict, but got " + describe());
}

Tensor& Element::as_tensor() {
  coerce();
  if (auto* tensor = get<Tensor>()) return *tensor;
  auto gathered = NumberGatherer().gather(*this);
  if (!gathered) throw WrongTypeError("expected an array of numbers, but got " + describe());
  return value_.emplace<Tensor>(std::move(*gathered));
}

const Buffer& Element::as_bytes() {
  coerce();
  if (const auto* bytes = get<Bytes>()) return bytes->buffer;
  if (const auto* text = get<String>()) return text->buffer;
  throw WrongTypeError("expected bytes, but got " + describe());
}

std::size_t Element::bytes() const {
  if (const auto* tensor = get<Tensor>()) return tensor->buffer.size();
  if (const auto* bytes = get<Bytes>()) return bytes->buffer.size();
  if (const auto* text = get<String>()) return text->buffer.size();
  if (const auto* dict = get<Dict>()) return total_bytes(dict->values);
  if (const auto* list = get<List>()) return total_bytes(list->values);
  if (const auto* opaque = get<OpaquePtr>()) return (*opaque)->bytes();
  return is_none() ? 0 : sizeof(std::int64_t);
}

std::string Element::describe() const {
  if (const auto* tensor = get<Tensor>()) {
    return fmt::format("an array of {} with shape {}", dtype_name(tensor->dtype),
                       tensor->shape.text());
  }
  if (const auto* bytes = get<Bytes>()) return fmt::format("{} bytes", bytes->buffer.size());
  if (const auto* text = get<String>()) return "the string " + quote(text->buffer.view(), 20);
  if (const auto* dict = get<Dict>()) {
    return dict->values.empty() ? "an empty dict"
                                : "a dict with the keys " + list_keys(*dict->keys);
  }
  if (const auto* list = get<List>()) {
    return fmt::format("a {} of {}", list->kind == List::Kind::tuple ? "tuple" : "list",
                       list->values.size());
  }
  if (const auto* opaque = get<OpaquePtr>()) return "an object of type " + (*opaque)->type_name();
  if (const auto* integer = get<std::int64_t>()) return fmt::format("the integer {}", *integer);
  if (const auto* real = get<double>()) return fmt::format("the float {}", *real);
  if (const auto* flag = get<bool>()) return *flag ? "True" : "False";
  return "None";
}

Element make_string(std::string_view text) { return String{Buffer::copy_of(text)}; }

std::string list_keys(const std::vector<std::string>& keys) {
  constexpr std::size_t most = 30;
  std::string text;
  for (std::size_t i = 0; i < std::min(keys.size(), most); ++i) {
    text += (i == 0 ? "" : ", ") + quote(keys[i]);
  }
  return keys.size() > most ? fmt::format("{} and {} more", text, keys.size() - most) : text;
}

}  // namespace einkorn
