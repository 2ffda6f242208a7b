#include <fmt/core.h>

#include "einkorn/codec/integers.h"
#include "einkorn/ops/kernels/targets.h"
#include "einkorn/ops/keyed_op.h"
#include "einkorn/ops/memory.h"
#include "einkorn/pipeline/core/casting.h"

namespace einkorn::ops {
namespace {

class NextTokenTargets final : public DefinedOp {
 public:
  explicit NextTokenTargets(Parameters& given)
      : DefinedOp(given),
        key_(given.get<std::string>("key")),
        segments_key_(key_ + "_segment_ids"),
        positions_key_(key_ + "_positions"),
        mask_(given.get<std::optional<std::string>>("mask")),
        across_documents_(given.get<bool>("across_documents")),
        ignore_(given.get<std::int32_t>("ignore")) {}

  std::vector<std::string> replaced_keys() const override { return *result_keys(); }

  void apply(Element& element, OpContext& context) const override try {
    Dict& packed = element.as_dict();
    const bool is_short = shaped_like(packed, key_, nullptr).dtype == DType::uint16;
    const Tensor tokens = is_short ? packed.at(key_).as_tensor() : as_int32(packed, key_, nullptr);
    const Tensor segments = as_int32(packed, segments_key_, &tokens);
    const Tensor positions = as_int32(packed, positions_key_, &tokens);
    const Tensor mask =
        mask_ ? cast_tensor(shaped_like(packed, *mask_, &tokens), DType::boolean) : Tensor();
    Shape shape = tokens.shape;
    const std::int64_t length = --shape[shape.rank() - 1];
    unlock_interpreter_for(4 * tokens.buffer.size());
    Dict result{result_keys(), {}};
    result.values.reserve(5);
    const auto add = [&](DType dtype) {
      return result.values.emplace_back(context.allocate(dtype, shape)).get<Tensor>();
    };
    auto* inputs = add(DType::int32)->data<std::int32_t>();
    auto* targets = add(DType::int32)->data<std::int32_t>();
    auto* counted = add(DType::boolean)->data<std::uint8_t>();
    auto* own_segments = add(DType::int32)->data<std::int32_t>();
    auto* own_positions = add(DType::int32)->data<std::int32_t>();
    for (std::int64_t from = 0, to = 0; to < shape.count(); from += length + 1, to += length) {
      std::copy_n(segments.data<std::int32_t>() + from, length, own_segments + to);
      std::copy_n(positions.data<std::int32_t>() + from, length, own_positions + to);
      kernels::make_targets({is_short ? nullptr : tokens.data<std::int32_t>() + from,
                             is_short ? tokens.data<std::uint16_t>() + from : nullptr,
                             segments.data<std::int32_t>() + from,
                             mask_ ? mask.data<std::uint8_t>() + from : nullptr, inputs + to,
                             targets + to, counted + to, length, across_documents_, ignore_});
    }
    element = std::move(result);
  } catch (const Error& error) {
    rethrow_from(name(), error);
  }

 private:
  static const Tensor& shaped_like(Dict& packed, const std::string& key, const Tensor* tokens) {
    const Tensor& values = packed.at(key).as_tensor();
    const std::size_t rank = values.shape.rank();
    if (tokens != nullptr ? values.shape == tokens->shape : rank > 0 && values.shape[rank - 1] > 1)
      return values;
    throw InvalidArgumentError(fmt::format(
        "the key {} has the shape {}, but needs {}", quote(key), values.shape.text(),
        tokens != nullptr ? "that of the tokens, " + tokens->shape.text() : "rows of at least 2"));
  }

  static Tensor as_int32(Dict& packed, const std::string& key, const Tensor* tokens) {
    const Tensor& values = shaped_like(packed, key, tokens);
    if (values.dtype == DType::int32) return values;
    if (!is_integer(values.dtype)) {
      throw WrongTypeError(fmt::format("the key {} must hold integers, not {}", quote(key),
                                       dtype_name(values.dtype)));
    }
    Tensor narrow = Tensor::allocate(DType::int32, values.shape);
    convert_integers(values.dtype, values.buffer.data(), DType::int32, narrow.buffer.data(),
                     values.shape.count());
    return narrow;
  }

  // Each thread has its own, so that they share no reference count.
  static const Keys& result_keys() {
    thread_local const Keys keys =
        make_keys({"inputs", "targets", "loss_mask", "segment_ids", "positions"});
    return keys;
  }

  std::string key_;
  std::string segments_key_;
  std::string positions_key_;
  std::optional<std::string> mask_;
  bool across_documents_;
  std::int32_t ignore_;
};

const Registered next_token_targets = define_op<NextTokenTargets>(
    "NextTokenTargets",
    {text("key").by_default("tokens"), text("mask").or_none().keyword_only(),
     flag("across_documents").by_default(false), integer("ignore").by_default(-100)},
    R"doc(
Turns a packed row of n + 1 tokens, or a batch of them, into n inputs and the targets after them.

The result has `inputs`, `targets`, `loss_mask`, and the inputs' `segment_ids` and `positions`. A
target counts unless it is padding, begins another document than its input's, or is false under the
key `mask`. The others become `ignore`. With `across_documents`, a document's first token counts.

>>> from einkorn import ops
>>> row = {"tokens": [7, 8, 9], "tokens_segment_ids": [1, 1, 2], "tokens_positions": [0, 1, 0]}
>>> ops.NextTokenTargets().map(row)["targets"]
array([   8, -100], dtype=int32)
)doc");

}  // namespace
}  // namespace einkorn::ops
