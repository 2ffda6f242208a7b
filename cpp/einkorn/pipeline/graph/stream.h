// A sequence with a position that can be saved: the native form of a DatasetIterator, and of the
// IterDataset that describes it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "einkorn/pipeline/core/state.h"
#include "einkorn/pipeline/execution/executor.h"

namespace einkorn {

// One thread at a time uses a stream. Its destructor never waits for another thread.
class Stream {
 public:
  virtual ~Stream() = default;

  // Sets the fresh `item` to the next element or its error, or returns false at the end. It throws
  // only what has no place among the elements, such as an interrupt, a close or a server's outage,
  // and has then lost nothing: call it again.
  virtual bool next(Item& item) = 0;
  // Sets `item` to the next `item.rows` elements if they happen to be stacked already.
  virtual bool next_stacked(Item& /*item*/) { return false; }

  // The position after what next has given, whatever has been read ahead. It may be called while
  // next is waiting, by a signal handler on the same thread.
  virtual State state() = 0;
  // If it throws, the position is unknown until another restore succeeds.
  virtual void restore(const State& state) = 0;

  // Starts to read ahead, where that needs no waiting.
  virtual void start() = 0;
  // Stops all work. Only state may be called afterwards.
  virtual void close() = 0;
};
using StreamPtr = std::unique_ptr<Stream>;

// What share of its input a filter may drop before that is taken for a mistake.
struct FilterLimits {
  std::optional<double> warn_above = 0.9;
  std::optional<double> fail_above;
};

// What all the streams of an iterator share, and what a stage can change for those under it.
struct StreamContext {
  std::size_t share_of(std::size_t bytes) const {
    return memory_share == 1 ? bytes
                             : static_cast<std::size_t>(static_cast<double>(bytes) * memory_share);
  }

  std::shared_ptr<Statistics> statistics = std::make_shared<Statistics>();
  std::shared_ptr<CloseFlag> closed = std::make_shared<CloseFlag>();
  std::shared_ptr<Executor> executor;       // Null for the local one.
  std::optional<ReadOptions> read_options;  // The user's, for steps that would use no threads.
  double memory_share = 1;                  // This stream's part of the bound on bytes.
  FilterLimits filter_limits;
  // That of the epoch that the repeats above are in. When it changes, a restore follows.
  std::function<Reseeding()> reseeding = [] { return Reseeding(); };
  Element interpreter_owner;  // The interpreter's object that keeps its parts of the streams alive.
};

// What the planner knows of a stage together with all that is under it.
struct StreamTraits {
  ReadOptions read_options = ReadOptions::inline_reads();  // For the native work after it.
  SeedTraits seeds{};
  Nesting nesting{};
  bool has_user_iterator = false;  // It may be unable to go back.
  bool has_dear_state = false;     // To take its state calls such an iterator.
};

class StreamStage;
using StreamStagePtr = std::shared_ptr<const StreamStage>;

// Immutable. Any thread may open it, any number of times.
class StreamStage {
 public:
  explicit StreamStage(const StreamTraits& traits) : traits_(traits) {}
  virtual ~StreamStage() = default;
  const StreamTraits& traits() const { return traits_; }

  virtual StreamPtr open(const StreamContext& context) const = 0;
  // For saved states, these append what fixes the order of this stage and those under it, and the
  // Source::fingerprint of each source.
  virtual void describe_order(std::vector<std::string>& lines) const = 0;
  virtual void list_fingerprints(std::vector<std::string>& fingerprints) const = 0;
  // For a stage that hands its parent's elements on: itself, told that batches of this size follow.
  virtual StreamStagePtr expecting_batches(std::int64_t /*batch_size*/) const { return nullptr; }

 private:
  StreamTraits traits_;
};

// Those of a stage that adds nothing to its parents'. Work after it reads ahead only if all of
// theirs does.
StreamTraits traits_after(const std::vector<StreamStagePtr>& parents);

// A stage whose stream `open` makes. Its traits are by default those after its parents.
// `list_fingerprints` is for a stage that reads data of its own.
StreamStagePtr make_stream_stage(
    std::vector<StreamStagePtr> parents, std::string order,
    std::function<StreamPtr(const StreamContext&)> open, std::optional<StreamTraits> traits = {},
    std::function<void(std::vector<std::string>&)> list_fingerprints = {});

// What opens a stream T(parent's stream, context, arguments...).
template <typename T, typename... Arguments>
auto opening_over(const StreamStagePtr& parent, Arguments... arguments) {
  return [=](const StreamContext& context) {
    return std::make_unique<T>(parent->open(context), context, arguments...);
  };
}

// The stage of such a stream.
template <typename T, typename... Arguments>
StreamStagePtr stage_over(const StreamStagePtr& parent, std::string order, Arguments... arguments) {
  return make_stream_stage({parent}, std::move(order), opening_over<T>(parent, arguments...));
}

// The base of the streams that read one other.
class ChainedStream : public Stream {
 public:
  explicit ChainedStream(StreamPtr parent) : parent_(std::move(parent)) {}
  void start() override { parent_->start(); }
  void close() override { parent_->close(); }

 protected:
  StreamPtr parent_;
};

}  // namespace einkorn
