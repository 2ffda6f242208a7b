#include <fmt/core.h>

#include "einkorn/ops/image/coordinates.h"
#include "einkorn/ops/keyed_op.h"

namespace einkorn::ops {
namespace {

class FilterBoxes final : public KeyedOp {
 public:
  explicit FilterBoxes(Parameters& given)
      : KeyedOp(given, {given.get<std::string>("key")}),
        all_keys_(given.get<KeyList>("along")),
        least_(given.get<double>("min_size")) {
    all_keys_.push_back(keys()[0]);
    check_distinct(name(), all_keys_);
  }

  void apply(Element& element, OpContext& /*context*/) const override {
    std::vector<std::size_t> kept;
    std::size_t count = 0;
    for_each_key([&](const std::string& key) {
      Tensor& boxes = value_at(element, key).as_tensor();
      const std::vector<double> sides = read_boxes(boxes);
      if (boxes.shape == Shape{0}) boxes.shape = {0, 4};
      if (boxes.shape.rank() != 2)
        throw InvalidArgumentError("expected the shape (boxes, 4), but got " + boxes.shape.text());
      for (count = 0; 4 * count < sides.size(); ++count) {
        const double* box = &sides[4 * count];
        if (box[2] - box[0] >= least_ && box[3] - box[1] >= least_) kept.push_back(count);
      }
    });
    for_each_of(all_keys_,
                [&](const std::string& key) { keep_rows(value_at(element, key), count, kept); });
  }

 private:
  static void keep_rows(Element& value, std::size_t count, const std::vector<std::size_t>& kept) {
    value.coerce();
    auto* list = value.get<List>();
    const Shape shape = list != nullptr ? Shape{std::ssize(list->values)} : value.as_tensor().shape;
    if (shape.rank() == 0 || std::cmp_not_equal(shape[0], count)) {
      throw InvalidArgumentError(
          fmt::format("it is {}, but there are {} boxes", value.describe(), count));
    }
    if (kept.size() == count) return;
    if (list != nullptr) {
      List items{{}, list->kind};
      for (const std::size_t row : kept) items.values.push_back(std::move(list->values[row]));
      value = std::move(items);
      return;
    }
    const Tensor& rows = value.as_tensor();
    Tensor result =
        Tensor::allocate(rows.dtype, shape.without_leading().with_leading(std::ssize(kept)));
    result.meaning = rows.meaning;
    const std::size_t size = rows.buffer.size() / count;
    for (std::size_t i = 0; i < kept.size(); ++i)
      std::copy_n(rows.buffer.data() + kept[i] * size, size, result.buffer.data() + i * size);
    value = std::move(result);
  }

  KeyList all_keys_;
  double least_;
};

const Registered filter_boxes =
    define_op<FilterBoxes>("FilterBoxes",
                           {text("key"), list_of(text("along")).by_default(KeyList()),
                            number("min_size").at_least(0).by_default(1)},
                           R"doc(
Drops the boxes that are narrower or lower than `min_size`, and their rows in the keys `along`.

>>> import numpy as np
>>> from einkorn import ops
>>> element = {"boxes": np.float32([[0, 0, 5, 5], [9, 0, 9, 5]]), "names": ["cat", "dog"]}
>>> ops.FilterBoxes("boxes", along="names").map(element)["names"]
['cat']
)doc");

}  // namespace
}  // namespace einkorn::ops
