// The parent of a stage that holds several elements at a time, such as a batch or a window. That
// stage saves the parent's position from before them, and reads them again after a restore.
//
// An error among them has reached the consumer already, and must not be raised again. So a saved
// position also lists the elements after it that failed, in the rare case that there are any.
#pragma once

#include <set>

#include "einkorn/pipeline/graph/stream.h"

namespace einkorn {

class ReplayedStream final : public ChainedStream {
 public:
  using ChainedStream::ChainedStream;

  struct Mark {
    State state;
    std::int64_t ordinal;
  };

  bool next(Item& item) override;
  bool next_stacked(Item& item) override;
  // The position that is held, or else the present one.
  State state() override;
  void restore(const State& state) override;

  Mark mark() { return {parent_->state(), ordinal_}; }
  void hold(Mark mark);
  void release();
  bool is_held() const { return held_.has_value(); }
  // The stage has raised an error for the last element that next gave.
  void fail_last() { failed_.insert(ordinal_ - 1); }
  // The stage has not raised the error that next gave last, and needs it again in a replay.
  void keep_last() { failed_.erase(ordinal_ - 1); }

 private:
  std::optional<Mark> held_;
  std::int64_t ordinal_ = 0;
  std::set<std::int64_t> failed_;
};

}  // namespace einkorn
