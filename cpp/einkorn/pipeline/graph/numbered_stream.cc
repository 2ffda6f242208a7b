#include "einkorn/pipeline/graph/numbered_stream.h"

namespace einkorn {
namespace {

const StateForm random_map_form("random_map", {"parent", "index_for_rng"});
const StateForm map_with_index_form("map_with_index", {"parent", "counter"});
const StateForm skip_form("an interrupted map", {"replay_from", "skip"});

class NumberedStream final : public ChainedStream {
 public:
  NumberedStream(StreamPtr parent, const StateForm* form, const char* key, bool by_place)
      : ChainedStream(std::move(parent)), form_(form), key_(key), by_place_(by_place) {}

  bool next(Item& item) override {
    if (!parent_->next(item)) return false;
    item.index = by_place_ && item.metadata ? item.metadata->index : count_;
    if (!item.error) ++count_;
    return true;
  }

  State state() override {
    State state = parent_->state();
    if (form_ != nullptr) return form_->make(std::move(state), count_);
    // A skip of 0 says that the one inside it is a parent's.
    return skip_form.matches(state) ? skip_form.make(std::move(state), std::int64_t{0}) : state;
  }

  void restore(const State& state) override {
    if (!skip_form.matches(state)) return restore_in_place(state);
    const std::int64_t skip = skip_form.integer(state, "skip");
    const State& from = skip_form.field(state, "replay_from");
    skip == 0 ? restore_in_place(from) : restore(from);
    for (std::int64_t read = 0; read < skip; ++read) {
      if (Item item; !next(item)) skip_form.refuse("`skip` passes the end of the stream");
    }
  }

 private:
  void restore_in_place(const State& state) {
    if (form_ == nullptr) return parent_->restore(state);
    count_ = form_->integer(state, key_);
    parent_->restore(form_->field(state, "parent"));
  }

  const StateForm* form_;
  const char* key_;
  bool by_place_;
  std::int64_t count_ = 0;
};

}  // namespace

StateWrapping numbering_of(const Step& first) {
  if (first.uses == Step::Uses::index_generator) return {&random_map_form, "index_for_rng"};
  return first.depends_on_index() ? StateWrapping{&map_with_index_form, "counter"}
                                  : StateWrapping();
}

StreamPtr make_numbered_stream(StreamPtr parent, const Step& first) {
  const StateWrapping numbering = numbering_of(first);
  return std::make_unique<NumberedStream>(std::move(parent), numbering.form, numbering.counter,
                                          first.by_place);
}

State state_after(State state, std::int64_t count) {
  return count == 0 ? state : skip_form.make(std::move(state), count);
}

}  // namespace einkorn
