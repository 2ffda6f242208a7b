#include "einkorn/saving/json_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "einkorn/base/error.h"
#include "einkorn/base/text.h"
#include "einkorn/base/values.h"
#include "einkorn/definition/parameters.h"
#include "einkorn/json/text.h"
#include "einkorn/pipeline/core/casting.h"

namespace einkorn {
namespace {

bool looks_tagged(const Dict& dict) {
  return dict.values.size() == 1 && dict.keys->front().starts_with('$');
}

Element tagged(std::string_view tag, const Element& value) { return make_dict({{tag, value}}); }

Element tensor_to_tag(const Tensor& tensor) {
  if (tensor.dtype == DType::complex64 || tensor.dtype == DType::complex128) {
    throw UnsupportedError("complex numbers cannot be saved");
  }
  const bool is_real = tensor.dtype > DType::uint64;
  const Tensor wide = cast_tensor(tensor, is_real ? DType::float64 : DType::int64);
  List values;
  for (std::int64_t i = 0; i < tensor.shape.count(); ++i) {
    values.values.push_back(is_real ? Element(wide.data<double>()[i])
                                    : wide.data<std::int64_t>()[i]);
  }
  const std::vector<std::int64_t> shape(tensor.shape.begin(), tensor.shape.end());
  return tagged("$array", List{{make_value(tensor.dtype), make_value(shape), std::move(values)}});
}

Tensor tensor_from_tag(const Element& tag) {
  const Parameters reader("$array", {});
  const auto* parts = tag.get<List>();
  if (parts == nullptr || parts->values.size() != 3) {
    reader.refuse("it", "[dtype, shape, values]", tag);
  }
  const auto dtype = reader.convert<DType>("dtype", parts->values[0]);
  const Shape shape(reader.convert<std::vector<std::int64_t>>("shape", parts->values[1]));
  const Element& values = parts->values[2];
  return cast_tensor(
      dtype > DType::uint64
          ? make_tensor(shape, reader.convert<std::vector<double>>("values", values))
          : make_tensor(shape, reader.convert<std::vector<std::int64_t>>("values", values)),
      dtype);
}

Element bytes_from_hex(std::string_view hex) {
  std::string bytes(hex.size() / 2, 0);
  bool is_hex = hex.size() % 2 == 0;
  for (std::size_t i = 0; is_hex && i < bytes.size(); ++i) {
    const char* end = hex.data() + 2 * i + 2;
    is_hex =
        std::from_chars(end - 2, end, reinterpret_cast<std::uint8_t&>(bytes[i]), 16).ptr == end;
  }
  if (!is_hex) throw InvalidArgumentError("$bytes must be pairs of hexadecimal digits");
  return make_bytes(bytes);
}

Element from_tag(const std::string& tag, Element value) {
  const auto* string = value.get<String>();
  const std::string_view text = string != nullptr ? string->buffer.view() : "";
  if (auto* list = value.get<List>(); list != nullptr && tag == "$tuple") {
    list->kind = List::Kind::tuple;
    return value;
  }
  if (tag == "$array") return tensor_from_tag(value);
  if (tag == "$bytes" && string != nullptr) return bytes_from_hex(text);
  if (tag == "$float" && text == "nan") return std::nan("");
  if (tag == "$float" && (text == "inf" || text == "-inf")) {
    return text == "inf" ? HUGE_VAL : -HUGE_VAL;
  }
  throw InvalidArgumentError(fmt::format("{} cannot be {}", quote(tag), value.describe()));
}

class ElementParser final : public JsonEvents {
 public:
  ElementParser(std::string_view text, JsonLines* lines)
      : text_(text), reached_(text.data()), counted_(text.data()), lines_(lines) {}

  Element parse() {
    try {
      // The parser would take a zero byte for the end.
      if (const std::size_t zero = text_.find('\0'); zero != std::string_view::npos) {
        reached_ += zero + 1;
        throw CorruptDataError("there is a zero byte; the text must be UTF-8");
      }
      scan_json(text_, *this, reached_);
    } catch (const Error& error) {
      const std::string_view before(text_.data(), reached_);
      throw_error(error.kind(),
                  fmt::format("line {}, column {}: {}", line(),
                              before.size() - (before.rfind('\n') + 1), error.what()));
    }
    return std::move(result_);
  }

  void on_scalar(Json value) override {
    if (value.is_null()) return add({});
    if (value.is_boolean()) return add(value.get<bool>());
    if (value.is_string()) return add(make_string(value.text()));
    if (value.is_number_float()) return add(value.get<double>());
    if (value.is_number_unsigned() && value.get<std::uint64_t>() > INT64_MAX) {
      throw LimitExceededError("an integer must be below 2^63; write a larger seed as a string");
    }
    add(value.get<std::int64_t>());
  }

  void on_open(bool /*is_object*/) override {
    if (open_.size() == max_json_nesting) {
      throw LimitExceededError(fmt::format("it is nested more than {} deep", max_json_nesting));
    }
    open_.push_back({line()});
  }

  void on_name(std::string name) override { open_.back().names.push_back(std::move(name)); }

  void on_close(bool is_object) override {
    if (!is_object) return add(List{close().values});
    Container object = close();
    std::vector<std::string_view> sorted(object.names.begin(), object.names.end());
    std::ranges::sort(sorted);
    if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
      throw InvalidArgumentError(fmt::format("the key {} comes twice", quote(*twice)));
    }
    Dict dict{make_keys(std::move(object.names)), std::move(object.values)};
    if (looks_tagged(dict)) {
      return add(from_tag(dict.keys->front(), std::move(dict.values[0])));
    }
    if (lines_ != nullptr) (*lines_)[dict.keys] = object.line;
    add(std::move(dict));
  }

  void on_error(std::string_view cause) override {
    cause = cause.substr(0, cause.find("; last read"));
    const std::size_t dash = cause.find(" - ");
    cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find(' ') + 1);
    const bool is_cut = reached_ == text_.data() + text_.size() && !open_.empty();
    throw CorruptDataError(fmt::format("{}: {}", is_cut ? "the text is cut" : "this is not JSON",
                                       cause.substr(0, 120)));
  }

 private:
  struct Container {
    std::size_t line;
    std::vector<std::string> names = {};
    std::vector<Element> values = {};
  };

  std::size_t line() {
    line_ += static_cast<std::size_t>(std::count(counted_, reached_, '\n'));
    counted_ = reached_;
    return line_;
  }

  Container close() {
    Container closed = std::move(open_.back());
    open_.pop_back();
    return closed;
  }

  void add(Element value) {
    if (++count_ > max_json_values) {
      throw LimitExceededError(fmt::format("there are more than {} values", max_json_values));
    }
    (open_.empty() ? result_ : open_.back().values.emplace_back()) = std::move(value);
  }

  std::string_view text_;
  const char* reached_;
  const char* counted_;  // The lines up to here are in line_.
  std::size_t line_ = 1;
  JsonLines* lines_;
  std::vector<Container> open_;
  std::size_t count_ = 0;
  Element result_;
};

// Nothing if it is not UTF-8.
std::optional<std::string> json_string(std::string_view text) {
  return is_utf8(text) ? std::optional(dump_strict_json(text)) : std::nullopt;
}

class ElementWriter {
 public:
  // `lead` is how many columns come before the value on its line.
  std::string write(const Element& value, std::size_t depth, std::size_t lead) {
    if (++count_ > max_json_values) {
      throw LimitExceededError(fmt::format("there are more than {} values", max_json_values));
    }
    if (const auto* dict = value.get<Dict>()) {
      if (!looks_tagged(*dict)) return write_all(dict->keys.get(), dict->values, "{}", depth, lead);
      throw UnsupportedError("a dict whose only key begins with $ cannot be saved");
    }
    if (const auto* list = value.get<List>()) {
      if (list->kind != List::Kind::tuple)
        return write_all(nullptr, list->values, "[]", depth, lead);
      return write_tag(tagged("$tuple", List{list->values}), depth, lead);
    }
    if (const auto* tensor = value.get<Tensor>())
      return write_tag(tensor_to_tag(*tensor), depth, lead);
    if (const auto* text = value.get<String>()) {
      if (auto quoted = json_string(text->buffer.view())) return std::move(*quoted);
      return write(Bytes{text->buffer}, depth, lead);
    }
    if (const auto* bytes = value.get<Bytes>()) {
      std::string hex;
      for (const char c : bytes->buffer.view()) hex += fmt::format("{:02x}", std::uint8_t(c));
      return write_tag(tagged("$bytes", make_string(hex)), depth, lead);
    }
    if (const auto* real = value.get<double>()) {
      if (std::isfinite(*real)) return dump_json(*real);
      const char* word = std::isnan(*real) ? "nan" : *real > 0 ? "inf" : "-inf";
      return write_tag(tagged("$float", make_string(word)), depth, lead);
    }
    if (const auto* integer = value.get<std::int64_t>()) return std::to_string(*integer);
    if (const auto* flag = value.get<bool>()) return *flag ? "true" : "false";
    if (!value.is_none()) throw UnsupportedError(value.describe() + " cannot be saved");
    return "null";
  }

 private:
  std::string write_tag(const Element& tag, std::size_t depth, std::size_t lead) {
    return write_all(tag.get<Dict>()->keys.get(), tag.get<Dict>()->values, "{}", depth, lead);
  }

  std::string write_all(const std::vector<std::string>* names, const std::vector<Element>& values,
                        std::string_view brackets, std::size_t depth, std::size_t lead) {
    constexpr std::size_t columns = 100;
    if (depth == max_json_nesting) {
      throw LimitExceededError(fmt::format("it is nested more than {} deep", max_json_nesting));
    }
    const std::string indent(2 * depth + 2, ' ');
    std::vector<std::string> parts;
    std::size_t width = lead + 1;
    bool has_lines = false;
    bool has_only_numbers = names == nullptr;
    for (std::size_t i = 0; i < values.size(); ++i) {
      std::string& part = parts.emplace_back();
      if (names != nullptr) {
        const auto name = json_string((*names)[i]);
        if (!name) throw UnsupportedError("the key " + quote((*names)[i]) + " is not UTF-8");
        part = *name + ": ";
      }
      part += write(values[i], depth + 1, indent.size() + part.size());
      width += part.size() + 2;
      has_lines = has_lines || part.find('\n') != std::string::npos;
      has_only_numbers = has_only_numbers && (values[i].get<std::int64_t>() != nullptr ||
                                              values[i].get<double>() != nullptr);
    }
    const bool breaks = !parts.empty() && !has_only_numbers && (has_lines || width > columns);
    std::string text(1, brackets[0]);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      text += breaks ? (i > 0 ? ",\n" : "\n") + indent : (i > 0 ? ", " : "");
      text += parts[i];
    }
    return text + (breaks ? "\n" + indent.substr(2) : "") + brackets[1];
  }

  std::size_t count_ = 0;
};

void check_json_size(std::size_t bytes) {
  if (bytes <= max_json_text_bytes) return;
  throw LimitExceededError(
      fmt::format("the text has {} bytes, and the limit is {}", bytes, max_json_text_bytes));
}

}  // namespace

Element read_json_text(std::string_view text, JsonLines* lines) {
  check_json_size(text.size());
  return ElementParser(text, lines).parse();
}

std::string write_json_text(const Element& value) {
  std::string text = ElementWriter().write(value, 0, 0);
  check_json_size(text.size() + 1);
  return text;
}

}  // namespace einkorn
