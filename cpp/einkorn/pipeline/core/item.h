// An element on its way through a pipeline, or the error that took its place.
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "einkorn/base/blame.h"
#include "einkorn/base/element.h"
#include "einkorn/pipeline/order/index.h"
#include "einkorn/pipeline/order/philox.h"

namespace einkorn {

class BatchSlots;
class Random;
class Source;

// What a DataLoader knows of a record. All of the record's random ops share its generator.
struct RecordMetadata {
  std::int64_t index = 0;
  std::optional<std::int64_t> record_key;
  std::optional<Philox> philox;
  std::shared_ptr<Random>
      users_generator;  // In place of `philox`, from a user's sampler or operation.
};

// The record that an element was made from.
struct Origin {
  const Source* source = nullptr;
  std::int64_t record = 0;
};

// The element's place in the batch that it is expected to join.
struct Slot {
  BatchSlots* batch = nullptr;
  std::int64_t position = 0;
};

// How much of a stream an error stands for.
enum class ErrorExtent : std::uint8_t {
  element,
  outputs,  // Any number of elements, which would all have come from one that failed.
  rest,     // Any number, which may have been sound, such as the rest of a generator.
  nothing,  // Stream::next threw it, and has lost nothing. No item has this.
};

struct Item {
  // With the implicit one, a vector would first fill each with zeros, which is slow on some CPUs.
  Item() noexcept {}  // NOLINT(modernize-use-equals-default)

  Item clone() const;
  bool is_live() const { return !error && dropped_by == 0; }

  // Fails the item with an error that `stage` raised for it, and names the stage and the index.
  void fail(const std::exception_ptr& cause, std::string_view stage);
  // Adds the origin to the item's error, if it has both. Done once, where the error is delivered.
  void locate_error();
  // Whether to drop it, for its error, loses no sound data.
  bool may_be_ignored() const;

  Index index = 0;  // A random-access stage finds here the index to read.
  Element value;
  std::exception_ptr error;
  Origin origin;
  Slot slot;
  std::unique_ptr<RecordMetadata> metadata;
  // If positive, the value is that of this many items from this one on, stacked in advance.
  std::int32_t rows = 0;
  // If positive, a stream dropped the element at the step of this number, counting from 1.
  std::int32_t dropped_by = 0;
  ErrorExtent extent = ErrorExtent::element;
  // What `ignore_errors` made of it, until a stream has counted that: it was sound, or had failed.
  bool was_sound = false;
  std::exception_ptr ignored;
};

// A copy of the error that says more: `for_message` follows a message of the library's, and
// `for_note` joins the note of an error of the interpreter's.
std::exception_ptr annotated(const std::exception_ptr& error, const std::string& for_message,
                             const std::string& for_note, const char* joint = ", from ");

// Stages work on runs of items, so that their overheads are paid once for many.
using Run = std::span<Item>;

}  // namespace einkorn
