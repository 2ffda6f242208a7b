// Makes a batch of elements, as np.stack would for each leaf of their trees, and takes one apart.
#pragma once

#include <optional>
#include <span>

#include "einkorn/base/element.h"
#include "einkorn/base/error.h"

namespace einkorn {

struct StackError : InvalidArgumentError {
  StackError(std::string message, std::size_t differing)
      : InvalidArgumentError(std::move(message)), member(differing) {}
  std::size_t member;  // The first that differs from member 0.
};

// Opens the values that are opaque, in place. A leaf whose values already lie in order in one of
// `slots` is not copied. There must be at least one value.
Element stack(std::span<Element* const> values, std::span<const Buffer> slots = {});

// The same, but only if take_row can undo it: the values are native and alike in every respect.
std::optional<Element> stack_reversibly(std::span<Element* const> values,
                                        std::span<const Buffer> slots);

// The size of the first axis of every leaf. Throws if they differ, or one has no such axis.
std::int64_t count_rows(Element& batch);

// One index of the first axis of every leaf. Call count_rows first if the batch is not from stack.
Element take_row(const Element& batch, std::int64_t row);

// Opens a batch that stack made and the interpreter has held since, so that take_row can read it.
void make_batch_native(Element& batch);

// The List of all the rows of any batch.
Element unstack(Element batch);

// Whether no part of the tree is opaque.
bool is_native(const Element& tree);

}  // namespace einkorn
