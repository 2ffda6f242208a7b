// The Executor whose tasks run in other processes. Python moves the tasks and their results; this
// side turns them into Python objects and back.
#pragma once

#include "bindings/pipeline/reference.h"
#include "einkorn/pipeline/execution/executor.h"

namespace einkorn::python {

class WorkerExecutor final : public Executor {
 public:
  // `pool` leads to an einkorn._workers.pool.WorkerPool, which it prepares.
  explicit WorkerExecutor(Reference pool);

  // A segment with no Python in it runs on this process's threads, which is faster, unless the
  // workers are on other machines and it begins at a source.
  std::unique_ptr<Runner> attach(const SegmentPtr& segment, const ReadOptions& options,
                                 const std::shared_ptr<Statistics>& statistics) override;

  // Needs the GIL.
  nb::object pool() const { return pool_.get(); }

 private:
  Reference pool_;
  SharedObject lease_;
  bool takes_native_work_ = false;
};

// (rows, interpreter seconds, interpreter CPU seconds), in which a row is the name, the Needs, and
// the counts.
nb::tuple statistics_to_python(const LocalStatistics& counted);

}  // namespace einkorn::python
