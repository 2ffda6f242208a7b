// A sequence with a position that can be saved: the native form of a DatasetIterator, and of the
// IterDataset that describes it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "einkorn/pipeline/execution/executor.h"
#include "einkorn/pipeline/state/order_stamp.h"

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
  // Of a bound on bytes, or of the default one.
  std::size_t share_of(std::optional<std::size_t> bound) const;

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

// How a stage's state holds that of its one parent, for the stages whose state holds no elements.
struct StateWrapping {
  // With a form, the state is {"parent": the parent's, counter: how many elements it has given}.
  // Without, it is the parent's own.
  const StateForm* form = nullptr;
  const char* counter = nullptr;
  // How many of the parent's elements make one of its own. 0 if that varies.
  std::int64_t inputs_per_element = 1;
};

// Where the inputs of an interleave stand, and the counts of the stages after it, from the last.
struct InputStates {
  struct Input {
    bool has_ended = false;
    State state;                  // None if it has not begun.
    std::int64_t next_place = 0;  // See placed_stream.h.
  };
  std::vector<Input> inputs;
  std::vector<std::int64_t> counts;
  std::vector<InputStates> branches{};  // In place of the inputs, those of a mix's parents.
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
  virtual void describe_order(OrderLines& lines) const = 0;
  virtual void list_fingerprints(OrderLines& fingerprints) const = 0;
  // For a stage that hands its parent's elements on: itself, told that batches of this size follow.
  virtual StreamStagePtr expecting_batches(std::int64_t /*batch_size*/) const { return nullptr; }

  // Between a state and the number of the next element. `slack` is how far that may pass the end.
  // Like the two after them, they throw an UnsupportedError unless the stage wraps its parent's
  // state, or overrides them.
  virtual std::int64_t index_in(const State& state) const;
  virtual State state_at(std::int64_t index, std::int64_t slack) const;
  // Between a state and those of the inputs of the interleave that the pipeline begins with. A
  // count that is missing is 0.
  virtual InputStates input_states_in(const State& state) const;
  virtual State state_with(InputStates states) const;

 protected:
  void wrap_state_of(StreamStagePtr parent, const StateWrapping& wrapping) {
    wrapped_ = std::move(parent);
    wrapping_ = wrapping;
  }

 private:
  const StreamStage& wrapped(bool needs_ratio) const;

  StreamTraits traits_;
  StreamStagePtr wrapped_;
  StateWrapping wrapping_;
};

// Those of a stage that adds nothing to its parents'. Work after it reads ahead only if all of
// theirs does.
StreamTraits traits_after(const std::vector<StreamStagePtr>& parents);

// What most stages are made from.
struct StreamStageSpec {
  std::vector<StreamStagePtr> parents;
  std::function<StreamPtr(const StreamContext&)> open;
  std::string order = {};                   // Its line in saved states, if it fixes the order.
  std::optional<StreamTraits> traits = {};  // By default, those after its parents.
  std::optional<StateWrapping> wrapping = {};
  // For a stage that reads data of its own.
  std::function<void(OrderLines&)> list_fingerprints = {};
  Leeway leeway = Leeway::none;  // That of its line.
};
StreamStagePtr make_stream_stage(StreamStageSpec spec);

// The parent, whose seeds get other salts than the repeats above would give them.
StreamStagePtr reseeding_stage(const StreamStagePtr& parent,
                               std::function<Reseeding(const Reseeding&)> change);

// What opens a stream T(parent's stream, context, arguments...).
template <typename T, typename... Arguments>
auto opening_over(const StreamStagePtr& parent, Arguments... arguments) {
  return [=](const StreamContext& context) {
    return std::make_unique<T>(parent->open(context), context, arguments...);
  };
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
