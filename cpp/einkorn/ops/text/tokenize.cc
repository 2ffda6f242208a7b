#include "einkorn/ops/text/tokenize.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/interpreter.h"
#include "einkorn/base/text.h"
#include "einkorn/codec/integers.h"
#include "einkorn/ops/keyed_op.h"
#include "einkorn/pipeline/core/casting.h"
#include "einkorn/pipeline/core/step.h"

namespace einkorn::ops {
namespace {

// A tokenizer takes many times a text's size, and ends the process if it cannot get that.
constexpr std::size_t max_text_bytes = 256 << 20;
constexpr std::size_t text_bytes_per_call = 4 << 20;

class Tokenize final : public KeyedOp, public RunOp {
 public:
  Tokenize(Parameters& given, TextEncoder encoder)
      : KeyedOp(given),
        encoder_(std::move(encoder)),
        mask_(given.get<std::optional<std::string>>("mask")) {
    if (mask_ && (keys().size() > 1 || keys()[0].empty() || keys()[0] == *mask_)) {
      refuse("`mask` needs one `key`, which must be another");
    }
  }

  // The library holds the interpreter's lock only for a moment, so this counts as native work.
  Needs needs() const override { return Needs::blocking; }

  void apply(Element& element, OpContext& /*context*/) const override {
    std::exception_ptr error;
    apply_to_all(std::array{&element}, {&error, 1});
    if (error) std::rethrow_exception(error);
  }

  void apply_to_all(std::span<Element* const> elements,
                    std::span<std::exception_ptr> errors) const override {
    for (const std::string& key : keys()) {
      Call call{key};
      for (std::size_t i = 0; i < elements.size(); ++i) {
        if (!errors[i]) attempt(key, errors[i], [&] { add(call, *elements[i], errors[i]); });
        if (call.bytes < text_bytes_per_call && i + 1 < elements.size()) continue;
        encode(call, call.documents);
        call = {key};
      }
    }
  }

 private:
  struct Document {
    Element* element;
    std::exception_ptr* error;
    std::size_t first;  // Its parts, among the call's texts.
    std::size_t count;
    Tensor mask;
  };

  struct Call {
    std::string key;
    std::vector<Buffer> texts{};
    std::vector<Document> documents{};
    std::size_t bytes = 0;
  };

  template <typename Work>
  void attempt(const std::string& key, std::exception_ptr& failure, Work work) const {
    try {
      try {
        work();
      } catch (const Error& error) {
        rethrow_from(name(), error, key);
      }
    } catch (...) {
      failure = capture_error();
      if (is_interrupt(failure)) throw;
    }
  }

  static Buffer text_of(Element& part) {
    part.coerce();
    if (const auto* object = part.get<OpaquePtr>();
        object != nullptr && (*object)->type_name() == "str")
      throw CorruptDataError("the text has half of a surrogate pair, which UTF-8 cannot hold");
    if (part.get<String>() == nullptr && part.get<Bytes>() == nullptr) {
      throw WrongTypeError("expected a text or a list of texts, but got " + part.describe());
    }
    const Buffer& text =
        part.get<String>() != nullptr ? part.get<String>()->buffer : part.as_bytes();
    if (text.size() > max_text_bytes) throw LimitExceededError("a text is over 256 MiB long");
    if (part.get<Bytes>() != nullptr && !is_utf8(text.view()))
      throw CorruptDataError("the bytes are not UTF-8");
    return text;
  }

  void add(Call& call, Element& element, std::exception_ptr& error) const {
    Element& value = value_at(element, call.key);
    value.coerce();
    auto* list = value.get<List>();
    if (list != nullptr && list->kind == List::Kind::column) {
      throw WrongTypeError(
          "it got a batch or an array of texts; tokenize before `batch`, and give a document's "
          "parts as a list");
    }
    std::vector<Buffer> parts;
    for (Element& part : list != nullptr ? std::span(list->values) : std::span(&value, 1))
      parts.push_back(text_of(part));
    Tensor mask;
    if (mask_) {
      mask = element.as_dict().at(*mask_).as_tensor();
      if (mask.shape.rank() > 1 || mask.shape.count() != std::ssize(parts) ||
          (!parts.empty() && mask.dtype != DType::boolean && !is_integer(mask.dtype))) {
        throw InvalidArgumentError(
            fmt::format("the mask {} needs a bool for each of {} parts, but is {}", quote(*mask_),
                        parts.size(), Element(mask).describe()));
      }
    }
    call.documents.push_back({&element, &error, call.texts.size(), parts.size(),
                              cast_tensor(mask, mask_ ? DType::boolean : mask.dtype)});
    for (Buffer& part : parts) call.bytes += call.texts.emplace_back(std::move(part)).size();
  }

  // If the library fails, it gets each document alone, so that only the one at fault is lost.
  void encode(const Call& call, std::span<const Document> documents) const {
    if (documents.empty()) return;
    const std::size_t first = documents.front().first;
    const std::size_t end = documents.back().first + documents.back().count;
    EncodedTexts encoded;
    std::exception_ptr failure;
    attempt(call.key, failure, [&] {
      if (end > first) encoded = encoder_.encode(std::span(call.texts).subspan(first, end - first));
    });
    unlock_interpreter();
    for (const Document& document : documents) {
      if (!failure) {
        attempt(call.key, *document.error,
                [&] { replace_text(call.key, document, encoded, document.first - first); });
      } else if (documents.size() > 1) {
        encode(call, {&document, 1});
      } else {
        *document.error = failure;
      }
    }
  }

  // `first` is the number of the document's first part in `encoded`.
  void replace_text(const std::string& key, const Document& document, const EncodedTexts& encoded,
                    std::size_t first) const {
    const auto start_of = [&](std::size_t part) {
      return first + part == 0 ? 0 : encoded.ends.data<std::int64_t>()[first + part - 1];
    };
    const std::int64_t count = start_of(document.count) - start_of(0);
    const std::int64_t before = encoder_.bos ? 1 : 0;
    const Tensor ids = Tensor::allocate(DType::int32, {before + count + (encoder_.eos ? 1 : 0)});
    if (encoder_.bos) ids.data<std::int32_t>()[0] = *encoder_.bos;
    if (encoder_.eos) ids.data<std::int32_t>()[before + count] = *encoder_.eos;
    if (count > 0) {
      convert_integers(encoded.ids.dtype,
                       encoded.ids.buffer.data() +
                           static_cast<std::size_t>(start_of(0)) * dtype_size(encoded.ids.dtype),
                       DType::int32, ids.data<std::int32_t>() + before, count);
    }
    value_at(*document.element, key) = ids;
    if (!mask_) return;
    const Tensor mask = Tensor::allocate(DType::boolean, ids.shape);
    bool* at = std::fill_n(mask.data<bool>(), before, false);
    bool counts = false;
    for (std::size_t part = 0; part < document.count; ++part) {
      counts = document.mask.data<std::uint8_t>()[part] != 0;
      at = std::fill_n(at, start_of(part + 1) - start_of(part), counts);
    }
    if (encoder_.eos) *at = counts;
    document.element->as_dict().at(*mask_) = mask;
  }

  TextEncoder encoder_;
  std::optional<std::string> mask_;
};

Parameter token(std::string name) {
  const auto read = [](const Element& value) {
    const bool fits = value.get<std::int64_t>() != nullptr || value.get<String>() != nullptr;
    return fits ? std::optional(value) : std::nullopt;
  };
  return Parameter{std::move(name), read, "a token's id or its text", "int | str", ""}.or_none();
}

const Registered tokenize =
    define_op("Tokenize",
              {path("tokenizer"), keys(), token("bos").keyword_only(), token("eos"),
               flag("special_tokens").by_default(false), text("mask").or_none(),
               one_of("engine", {"tokenizers", "gigatoken"}).by_default("tokenizers")},
              R"doc(
Turns a text, or a list of texts one after another, into an array of int32 ids.

`tokenizer` is the path or URL of a tokenizer.json. Nothing is cut or added, but for `bos` and `eos`,
each of which is an id or a token's text. Text that spells a special token is plain text, unless
`special_tokens`. `mask` names a key that has a bool for each text of a list, and gets one for each
token. `engine` is the package that encodes: "tokenizers" or "gigatoken".

>>> import tokenizers
>>> from einkorn import ops
>>> letters = tokenizers.models.BPE({"<end>": 0, "r": 1, "y": 2, "e": 3}, [])
>>> tokenizers.Tokenizer(letters).save("tokenizer.json")
>>> ops.Tokenize("tokenizer.json", eos="<end>").map("rye")
array([1, 2, 3, 0], dtype=int32)
)doc",
              nullptr);

}  // namespace

OpPtr make_tokenize(Parameters& checked, TextEncoder encoder) {
  return std::make_shared<Tokenize>(checked, std::move(encoder));
}

}  // namespace einkorn::ops
