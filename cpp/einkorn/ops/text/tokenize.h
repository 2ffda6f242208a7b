// Tokenize, but for the tokenizer itself, which a library of the interpreter's supplies.
#pragma once

#include <functional>

#include "einkorn/ops/op_definition.h"

namespace einkorn::ops {

// The ids of several texts, one after another.
struct EncodedTexts {
  Tensor ids;   // Of any integer dtype.
  Tensor ends;  // Where each text's ids end, as int64.
};

struct TextEncoder {
  // The texts are UTF-8. Many threads call it at once.
  std::function<EncodedTexts(std::span<const Buffer>)> encode;
  std::optional<std::int32_t> bos;
  std::optional<std::int32_t> eos;
};

OpPtr make_tokenize(Parameters& checked, TextEncoder encoder);

}  // namespace einkorn::ops
