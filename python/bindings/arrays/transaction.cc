#include "bindings/arrays/transaction.h"

#include "bindings/arrays/future.h"
#include "bindings/errors.h"
#include "bindings/module.h"
#include "einkorn/base/tracked_writes.h"

namespace einkorn::python {
namespace {

// While it lives, the transaction's commit waits.
struct OperationHandle {
  std::shared_ptr<void> running;
};

void transact_in_python(nb::callable function, int max_attempts) {
  without_gil([&, work = share(function)] {
    transact(
        [&](const TransactionPtr& transaction) {
          in_python([&] { return call(work.get(), {nb::cast(transaction).ptr()}).is_none(); });
          unlock_interpreter();
          // It lands before the process ends, even if Ctrl-C ends the wait for it.
          track_write(transaction->commit().state());
        },
        max_attempts);
  });
}

const Bindings transaction_bindings(Layer::store, [](nb::module_& module) {
  using Self = Transaction&;
  nb::class_<OperationHandle>(module, "Operation").def("end", [](OperationHandle& self) {
    self.running = nullptr;
  });
  nb::class_<Transaction>(module, "Transaction")
      .def_static("make",
                  [](bool atomic, bool repeatable_read, std::size_t memory_bytes) {
                    return std::make_shared<Transaction>(
                        TransactionOptions{atomic, repeatable_read, memory_bytes});
                  })
      .def("atomic", [](Self self) { return self.options().atomic; })
      .def("is_open", &Transaction::is_open)
      .def("is_aborted", &Transaction::is_aborted)
      .def("commit_started", &Transaction::commit_started)
      .def("future", [](Self self) { return FutureHandle{self.future().state()}; })
      .def("commit", [](Self self) { track_write(self.commit().state()); })
      .def("abort", [](Self self) { without_gil([&] { self.abort(); }); })
      .def("begin_operation", [](Self self) { return OperationHandle{self.begin_operation()}; });
  module.def("transact", transact_in_python);
});

}  // namespace
}  // namespace einkorn::python
