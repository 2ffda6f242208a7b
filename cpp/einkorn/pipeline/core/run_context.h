// What a stage gets besides its run. One belongs to one thread.
#pragma once

#include <atomic>
#include <functional>
#include <string_view>

#include "einkorn/pipeline/core/item.h"
#include "einkorn/pipeline/core/statistics.h"
#include "einkorn/pipeline/order/reseeding.h"

namespace einkorn {

struct RunContext;
using RunFunction = std::function<void(Run, RunContext&)>;

// Shares a long run out among the threads that have nothing else to do.
class Splitter {
 public:
  virtual ~Splitter() = default;
  virtual void split(Run run, RunContext& context, const RunFunction& function) = 0;
};

struct RunContext {
  // Calls `function` on the whole run, or on pieces of it on several threads.
  void split(Run run, const RunFunction& function) {
    splitter != nullptr ? splitter->split(run, *this, function) : function(run, *this);
  }

  RunContext with(const Reseeding& other) const {
    RunContext changed = *this;
    changed.reseeding = other;
    return changed;
  }

  // Throws if nobody wants the results any more. Call it between elements.
  void check_wanted() const {
    if (abandoned != nullptr && abandoned->load(std::memory_order_relaxed)) throw_abandoned();
  }

  // Fails the item, or throws if the error must reach the caller at once.
  void fail(Item& item, const std::exception_ptr& error, std::string_view stage) const;
  // The same, in `catch (...)`.
  void fail(Item& item, std::string_view stage) const;

  // Counts a stage that began at `start` and has just produced `run`.
  void record(std::string_view stage, Needs needs, double start, Run run,
              std::int64_t errors) const;
  // The same for one that has produced a whole batch of so many elements at once.
  void record_stacked(std::string_view stage, Needs needs, double start, const Element& batch,
                      std::int64_t elements) const;
  double start_timing() const { return counted != nullptr ? now_in_seconds() : 0; }

  LocalStatistics* counted = nullptr;
  Splitter* splitter = nullptr;
  const std::atomic<bool>* abandoned = nullptr;
  // On the caller's own thread, Ctrl-C is raised inside a Python function, and is no element's
  // error.
  bool on_calling_thread = true;
  Reseeding reseeding{};
  // Stages that know their lengths then read nothing, and replace each index by the length.
  bool measures = false;
  bool wants_lent_files = false;  // Set only for a stage that has the trait.

 private:
  [[noreturn]] static void throw_abandoned();
};

}  // namespace einkorn
