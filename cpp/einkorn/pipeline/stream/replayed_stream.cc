#include "einkorn/pipeline/stream/replayed_stream.h"

namespace einkorn {
namespace {

const StateForm replay_form("a replayed stage", {"replay_from", "failed"});

}  // namespace

bool ReplayedStream::next(Item& item) {
  while (parent_->next(item)) {
    if (!failed_.contains(ordinal_++)) {
      if (item.error) fail_last();
      return true;
    }
    item = Item();
  }
  return false;
}

bool ReplayedStream::next_stacked(Item& item) {
  if (!failed_.empty() || !parent_->next_stacked(item)) return false;
  ordinal_ += item.rows;
  return true;
}

State ReplayedStream::state() {
  Mark from = held_ ? *held_ : mark();
  List failed;
  for (auto at = failed_.lower_bound(from.ordinal); at != failed_.end(); ++at) {
    failed.values.emplace_back(*at - from.ordinal);
  }
  // A parent's own list must not be taken for this stage's.
  if (failed.values.empty() && !replay_form.matches(from.state)) return std::move(from.state);
  return replay_form.make(std::move(from.state), std::move(failed));
}

void ReplayedStream::restore(const State& state) {
  held_.reset();
  failed_.clear();
  ordinal_ = 0;
  if (!replay_form.matches(state)) return parent_->restore(state);
  for (const Element& ordinal : replay_form.list(state, "failed", -1)) {
    failed_.insert(replay_form.to_integer(ordinal, "failed", 0, infinite_size));
  }
  parent_->restore(replay_form.field(state, "replay_from"));
}

void ReplayedStream::hold(Mark mark) {
  failed_.erase(failed_.begin(), failed_.lower_bound(mark.ordinal));
  held_ = std::move(mark);
}

void ReplayedStream::release() {
  failed_.erase(failed_.begin(), failed_.lower_bound(ordinal_));
  held_.reset();
}

}  // namespace einkorn
