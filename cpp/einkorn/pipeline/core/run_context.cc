#include "einkorn/pipeline/core/run_context.h"

#include "einkorn/base/error.h"
#include "einkorn/pipeline/core/stack.h"

namespace einkorn {

void RunContext::throw_abandoned() { throw CancelledError("the iterator was closed or moved"); }

void RunContext::fail(Item& item, std::string_view stage) const {
  fail(item, capture_error(), stage);
}

void RunContext::fail(Item& item, const std::exception_ptr& error, std::string_view stage) const {
  if (on_calling_thread && is_interrupt(error)) std::rethrow_exception(error);
  item.fail(error, stage);
}

void RunContext::record(std::string_view stage, Needs needs, double start, Run run,
                        std::int64_t errors) const {
  if (counted == nullptr || run.empty()) return;
  StageCounts& counts = counted->row(stage, needs);
  counts.seconds += now_in_seconds() - start;
  counts.errors += errors;
  const Item* sample = nullptr;
  for (const Item& item : run) {
    if (!item.is_live() || item.value.is_none()) continue;
    ++counts.elements;
    sample = &item;
  }
  if (sample == nullptr) return;
  // Measuring an opaque value takes the interpreter's lock, which only an interpreter stage is sure
  // to hold.
  if (needs != Needs::interpreter && !is_native(sample->value)) return;
  thread_local unsigned short_runs = 0;
  if (needs == Needs::interpreter && run.size() < 8 && ++short_runs > 64 && short_runs % 17 != 0)
    return;
  ++counts.measured_elements;
  counts.measured_bytes += static_cast<std::int64_t>(sample->value.bytes());
}

void RunContext::record_stacked(std::string_view stage, Needs needs, double start,
                                const Element& batch, std::int64_t elements) const {
  if (counted == nullptr) return;
  counted->row(stage, needs)
      .add({.seconds = now_in_seconds() - start,
            .elements = elements,
            .measured_elements = elements,
            .measured_bytes = static_cast<std::int64_t>(batch.bytes())});
}

}  // namespace einkorn
