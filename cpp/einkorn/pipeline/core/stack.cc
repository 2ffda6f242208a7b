#include "einkorn/pipeline/core/stack.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "einkorn/base/interpreter.h"
#include "einkorn/pipeline/core/casting.h"

namespace einkorn {
namespace {

using Values = std::span<Element* const>;

// A longer copy lets go of the interpreter's lock. Taking the lock again would cost more than a
// shorter one.
constexpr std::size_t largest_copy_under_lock = std::size_t{1} << 20;

// A tensor or a number, seen as a tensor.
struct NumericLeaf {
  const void* data = nullptr;
  const Shape* shape = nullptr;  // Null if the element is neither.
  DType dtype = DType::uint8;
};

NumericLeaf numeric_leaf(const Element& element) {
  static constexpr Shape scalar;
  if (const auto* tensor = element.get<Tensor>()) {
    return {tensor->buffer.data(), &tensor->shape, tensor->dtype};
  }
  if (const auto* integer = element.get<std::int64_t>()) return {integer, &scalar, DType::int64};
  if (const auto* real = element.get<double>()) return {real, &scalar, DType::float64};
  if (const void* flag = element.get<bool>()) return {flag, &scalar, DType::boolean};
  return {};
}

class Stacker {
 public:
  Stacker(std::span<const Buffer> slots, bool reversible)
      : slots_(slots), reversible_(reversible) {}

  // Empty only if the result must be reversible, and would not be.
  std::optional<Element> stack(Values values) {
    const Element& first = *values[0];
    if (std::ranges::any_of(values, [](Element* e) { return e->get<OpaquePtr>() != nullptr; })) {
      return by_host(values, 0);
    }
    if (first.get<Dict>() != nullptr) return stack_dicts(values);
    if (first.get<List>() != nullptr) return stack_lists(values);
    if (numeric_leaf(first).shape != nullptr) return stack_numbers(values);
    for (std::size_t i = 1; i < values.size(); ++i) {
      if (values[i]->value().index() != first.value().index()) return unlike(values, i);
    }
    if (first.is_none()) return Element();
    List column{{}, List::Kind::column};
    for (const Element* value : values) column.values.push_back(*value);
    return column;
  }

 private:
  std::optional<Element> stack_dicts(Values values) {
    const Dict& first = *values[0]->get<Dict>();
    bool same_order = true;
    for (std::size_t i = 1; i < values.size(); ++i) {
      const auto* dict = values[i]->get<Dict>();
      if (dict == nullptr || dict->values.size() != first.values.size()) return refuse(values, i);
      if (dict->keys == first.keys || first.values.empty() || *dict->keys == *first.keys) continue;
      if (reversible_ || !std::ranges::is_permutation(*dict->keys, *first.keys)) {
        return refuse(values, i);
      }
      same_order = false;
    }
    Dict batch{first.keys, {}};
    const auto child = [&](Element& parent, std::size_t k) {
      Dict& dict = *parent.get<Dict>();
      return same_order ? &dict.values[k] : dict.find((*first.keys)[k]);
    };
    if (!stack_children(values, first.values.size(), first.keys.get(), child, batch.values))
      return {};
    return batch;
  }

  std::optional<Element> stack_lists(Values values) {
    const List& first = *values[0]->get<List>();
    for (std::size_t i = 1; i < values.size(); ++i) {
      const auto* list = values[i]->get<List>();
      if (list == nullptr || list->kind != first.kind ||
          list->values.size() != first.values.size()) {
        return refuse(values, i);
      }
    }
    if (first.kind == List::Kind::column) return by_host(values, 0);
    List batch{{}, first.kind};
    const auto child = [](Element& parent, std::size_t k) {
      return &parent.get<List>()->values[k];
    };
    if (!stack_children(values, first.values.size(), nullptr, child, batch.values)) return {};
    return batch;
  }

  template <typename Child>
  bool stack_children(Values values, std::size_t count, const std::vector<std::string>* names,
                      Child child, std::vector<Element>& out) {
    out.reserve(count);
    std::vector<Element*> children(values.size());
    for (std::size_t k = 0; k < count; ++k) {
      for (std::size_t i = 0; i < values.size(); ++i) children[i] = child(*values[i], k);
      path_.push_back({names, k});
      auto stacked = stack(children);
      path_.pop_back();
      if (!stacked) return false;
      out.push_back(std::move(*stacked));
    }
    return true;
  }

  std::optional<Element> stack_numbers(Values values) {
    const NumericLeaf first = numeric_leaf(*values[0]);
    std::size_t other_dtype = 0;
    for (std::size_t i = 1; i < values.size(); ++i) {
      const NumericLeaf leaf = numeric_leaf(*values[i]);
      if (leaf.shape == nullptr) return unlike(values, i);
      if (*leaf.shape != *first.shape) return refuse(values, i);
      if (leaf.dtype != first.dtype) other_dtype = i;
    }
    if (first.shape->rank() == Shape::max_rank) return by_host(values, other_dtype);
    if (other_dtype != 0) return stack_promoted(values, other_dtype);

    const Shape shape = first.shape->with_leading(std::ssize(values));
    const std::size_t size = checked_bytes(first.dtype, *first.shape);
    for (const Buffer& slots : slots_) {
      if (lie_in_order(values, slots, size)) {
        return Tensor{slots.slice(0, size * values.size()), shape, first.dtype};
      }
    }
    if (size * values.size() > largest_copy_under_lock) unlock_interpreter();
    Tensor batch = Tensor::allocate(first.dtype, shape);
    for (std::size_t i = 0; i < values.size() && size > 0; ++i) {
      std::memcpy(batch.buffer.data() + i * size, numeric_leaf(*values[i]).data, size);
    }
    return batch;
  }

  std::optional<Element> stack_promoted(Values values, std::size_t member) {
    std::vector<DType> dtypes;
    for (const Element* value : values) dtypes.push_back(numeric_leaf(*value).dtype);
    const std::optional<DType> dtype = common_dtype(dtypes);
    if (reversible_ || !dtype) return by_host(values, member);
    std::vector<Element> promoted(values.size());
    std::vector<Element*> pointers;
    for (std::size_t i = 0; i < values.size(); ++i) {
      promoted[i] = cast_tensor(Element(*values[i]).as_tensor(), *dtype);
      pointers.push_back(&promoted[i]);
    }
    return stack_numbers(pointers);
  }

  static bool lie_in_order(Values values, const Buffer& slots, std::size_t size) {
    if (slots.size() < size * values.size()) return false;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (numeric_leaf(*values[i]).data != slots.data() + i * size) return false;
    }
    return true;
  }

  // Leaves of unlike types may promote to a common one. A leaf and a container never do.
  std::optional<Element> unlike(Values values, std::size_t member) {
    const Element& other = *values[member];
    const bool both_leaves = other.get<Dict>() == nullptr && other.get<List>() == nullptr &&
                             !other.is_none() && !values[0]->is_none();
    return both_leaves ? by_host(values, member) : refuse(values, member);
  }

  std::optional<Element> by_host(Values values, std::size_t member) {
    if (reversible_ || current_interpreter() == nullptr) return refuse(values, member);
    return current_interpreter()->stack(values);
  }

  std::optional<Element> refuse(Values values, std::size_t member) const {
    if (reversible_) return std::nullopt;
    std::string place;
    for (const auto& [names, k] : path_) {
      place += names != nullptr ? fmt::format("[{}]", quote((*names)[k])) : fmt::format("[{}]", k);
    }
    throw StackError(
        fmt::format("batch: elements must have the same structure and shapes, but element 0{0} is "
                    "{1} and element {2}{0} is {3}; pad, crop or resize them first",
                    place, values[0]->describe(), member, values[member]->describe()),
        member);
  }

  struct PathStep {
    const std::vector<std::string>* names;
    std::size_t child;
  };

  std::span<const Buffer> slots_;
  bool reversible_;
  std::vector<PathStep> path_;
};

void agree_on_rows(Element& batch, std::optional<std::int64_t>& rows) {
  batch.coerce();
  std::int64_t here = 0;
  auto* list = batch.get<List>();
  auto* dict = batch.get<Dict>();
  if (const auto* tensor = batch.get<Tensor>(); tensor != nullptr && tensor->shape.rank() > 0) {
    here = tensor->shape[0];
  } else if (list != nullptr && list->kind == List::Kind::column) {
    here = std::ssize(list->values);
  } else if (list != nullptr || dict != nullptr) {
    for (Element& child : list != nullptr ? list->values : dict->values) agree_on_rows(child, rows);
    return;
  } else if (batch.is_none()) {
    return;
  } else {
    throw InvalidArgumentError(
        "every leaf of a batch must be an array with a first axis, but one is " + batch.describe());
  }
  if (rows && *rows != here) {
    throw InvalidArgumentError(
        fmt::format("the leaves of a batch have unlike first axes, of {} and of {}", *rows, here));
  }
  rows = here;
}

}  // namespace

Element stack(Values values, std::span<const Buffer> slots) {
  for (Element* value : values) value->open();
  return Stacker(slots, false).stack(values).value_or(Element());
}

std::optional<Element> stack_reversibly(Values values, std::span<const Buffer> slots) {
  for (Element* value : values) value->open();
  return Stacker(slots, true).stack(values);
}

std::int64_t count_rows(Element& batch) {
  std::optional<std::int64_t> rows;
  agree_on_rows(batch, rows);
  if (!rows)
    throw InvalidArgumentError("a batch must hold an array, but this is " + batch.describe());
  return *rows;
}

Element take_row(const Element& batch, std::int64_t row) {
  const auto rows_of = [row](const std::vector<Element>& children) {
    std::vector<Element> rows;
    rows.reserve(children.size());
    for (const Element& child : children) rows.push_back(take_row(child, row));
    return rows;
  };
  if (const auto* tensor = batch.get<Tensor>()) return tensor->row(row);
  if (const auto* dict = batch.get<Dict>()) return Dict{dict->keys, rows_of(dict->values)};
  const auto* list = batch.get<List>();
  if (list == nullptr) return {};
  if (list->kind == List::Kind::column) return list->values[static_cast<std::size_t>(row)];
  return List{rows_of(list->values), list->kind};
}

void make_batch_native(Element& batch) {
  std::optional<std::int64_t> rows;
  agree_on_rows(batch, rows);
}

Element unstack(Element batch) {
  batch.open();
  if (!is_native(batch)) return current_interpreter()->unstack(batch);
  List rows;
  const std::int64_t count = count_rows(batch);
  for (std::int64_t row = 0; row < count; ++row) rows.values.push_back(take_row(batch, row));
  return rows;
}

bool is_native(const Element& tree) {
  if (const auto* dict = tree.get<Dict>()) return std::ranges::all_of(dict->values, is_native);
  if (const auto* list = tree.get<List>()) return std::ranges::all_of(list->values, is_native);
  return tree.get<OpaquePtr>() == nullptr;
}

}  // namespace einkorn
