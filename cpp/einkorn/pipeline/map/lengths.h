// The lengths of documents, known without reading them. A source of tokens knows its own,
// `with_lengths` attaches them to any dataset, and stages that only choose among their parents'
// elements pass them on.
#pragma once

#include "einkorn/pipeline/core/map_stage.h"

namespace einkorn {

// The one key of the elements of a source of tokens.
inline constexpr std::string_view tokens_key = "tokens";

// A part of one record. The source sets `*tokens`, or else `*error`.
struct TokenRead {
  static constexpr std::int64_t all = -1;

  std::int64_t record;
  std::int64_t begin;
  std::int64_t count;
  Tensor* tokens;
  std::exception_ptr* error;
};

// A second base of the sources of tokens.
class HasTokens {
 public:
  virtual ~HasTokens() = default;
  // Replaces each item's index, a record's number, by that record's length, and sets its origin.
  virtual void measure(Run run) const = 0;
  // It may reorder `reads`.
  virtual void read_tokens(std::span<TokenRead> reads) const = 0;
  // It changes whenever a length does.
  virtual std::string digest_lengths() const = 0;
};

// A second base of the sources that may be the rows of one tensor.
class HasArray {
 public:
  virtual ~HasArray() = default;
  // Null if it is not.
  virtual const Tensor* array() const = 0;
};

// A dataset that is measured or packed may have this many documents, each of this many tokens.
inline constexpr std::int64_t max_documents = std::int64_t{1} << 35;
inline constexpr std::int64_t max_document_tokens = std::int64_t{1} << 48;

// Throws if the dataset is endless, or has too many documents. `caller` begins the message.
void require_measurable(const MapStage& dataset, std::string_view caller);

bool knows_lengths(const MapStage& dataset, const std::vector<std::string>& keys);

// For a dataset that knows its lengths: replaces each item's index by that document's length, or
// sets its error. The item gets an origin if that is a HasTokens. Items may be used again.
void look_up_lengths(const MapStage& dataset, Run run);

// Calls `visit` with the lengths of each `window` documents of the first epoch, and the number of
// that window. It does so on all cores, and throws the first error that it meets.
void for_each_window(const MapStage& dataset, std::int64_t window,
                     const std::function<void(std::size_t, std::span<std::int64_t>)>& visit);

// Those of the first epoch, as int64. If they are not known, it reads every document.
Tensor measure_lengths(const MapStagePtr& dataset, const std::string& key);

// `lengths` has an integer for each document.
MapStagePtr lengths_stage(MapStagePtr dataset, SourcePtr lengths);
MapStagePtr lengths_stage(MapStagePtr dataset, Tensor lengths);

// The values of one key of a document, which must have one axis.
Tensor& sequence_in(Element& document, const std::string& key);

std::string digest_in_parallel(std::string_view bytes);

}  // namespace einkorn
