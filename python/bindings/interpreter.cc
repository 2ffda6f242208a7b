#include "bindings/interpreter.h"

#include <atomic>
#include <mutex>
#include <vector>

#include "bindings/convert.h"
#include "bindings/errors.h"
#include "bindings/module.h"
#include "einkorn/base/error.h"
#include "einkorn/base/fork.h"

namespace einkorn::python {
namespace {

// An interpreter that is shutting down ends a thread that asks for the GIL by unwinding it, which
// would run destructors that need the GIL, or abort. The C API never throws otherwise, so a thread
// that unwinds past this stops for good.
template <typename Work>
auto stop_if_unwound(Work work) {
  struct Guard {
    ~Guard() {
      if (armed) sleep_forever();
    }
    bool armed = true;
  } guard;
  auto result = work();
  guard.armed = false;
  return result;
}

bool holds_gil() {
#if PY_VERSION_HEX < 0x030C0000
  const PyThreadState* own = PyGILState_GetThisThreadState();
  return own != nullptr && own == _PyThreadState_UncheckedGet();
#else
  // The stable ABI has no other call that may be made either way.
  return PyThreadState_GetDict() != nullptr;
#endif
}

// References that were dropped without the GIL.
class DroppedReferences {
 public:
  DroppedReferences() { hold_across_fork(mutex_); }

  void add(PyObject* object) {
    const std::lock_guard lock(mutex_);
    objects_.push_back(object);
    any_.store(true, std::memory_order_relaxed);
  }

  void release() {
    if (!any_.load(std::memory_order_relaxed)) return;
    std::vector<PyObject*> objects;
    {
      const std::lock_guard lock(mutex_);
      objects.swap(objects_);
      any_.store(false, std::memory_order_relaxed);
    }
    const nb::error_scope keep_pending_error;
    for (PyObject* object : objects) drop_reference(object);
  }

 private:
  std::mutex mutex_;
  std::vector<PyObject*> objects_;
  std::atomic<bool> any_{false};
};

DroppedReferences& dropped_references = *new DroppedReferences;

// A native thread keeps its Python thread state while it lives, so that entering is cheap and a
// user's threading.local survives from one call to the next.
struct NativeThreadState {
  NativeThreadState() { stop_if_unwound(PyGILState_Ensure); }
  ~NativeThreadState() {
    if (is_exiting()) return;
    lock_interpreter();
    stop_if_unwound([] { return PyGILState_Release(PyGILState_UNLOCKED), true; });
  }
};

class PythonInterpreter final : public Interpreter {
 public:
  void lock() override {
    if (!holds_gil()) {
      if (PyThreadState* own = PyGILState_GetThisThreadState()) {
        stop_if_unwound([own] { return PyEval_RestoreThread(own), true; });
      } else {
        if (is_exiting()) sleep_forever();
        thread_local const NativeThreadState state;
      }
    }
    dropped_references.release();
  }

  void unlock() override {
    if (holds_gil()) PyEval_SaveThread();
  }

  bool is_locked() override { return holds_gil(); }

  void check_interrupt() override {
    if (PyThread_get_thread_ident() != main_thread) return;
    if (is_exiting()) throw CancelledError("the interpreter is shutting down");
    const bool was_held = holds_gil();
    lock();
    if (PyErr_CheckSignals() != 0) throw_pending_error();
    if (!was_held) unlock();
  }

  Element stack(std::span<Element* const> values) override {
    return in_python([&] {
      nb::list objects;
      for (const Element* value : values) objects.append(to_python(*value));
      return wrap(
          call(import_from("einkorn._elements.batching", "stack_foreign"), {objects.ptr()}));
    });
  }

  Element unstack(const Element& batch) override {
    return in_python([&] {
      List rows;
      for (const nb::handle row : call(import_from("einkorn._elements.batching", "foreign_rows"),
                                       {to_python(batch).ptr()})) {
        rows.values.push_back(wrap(row));
      }
      return rows;
    });
  }

  void warn(const std::string& message) override {
    lock();
    import_from("logging", "getLogger")("einkorn").attr("warning")("%s", message.c_str());
  }

  // Only this thread runs signal handlers.
  std::atomic<unsigned long> main_thread{0};
};

const Bindings interpreter_bindings(Layer::base, [](nb::module_&) {
  auto* interpreter = new PythonInterpreter;
  interpreter->main_thread =
      nb::cast<unsigned long>(import_from("threading", "main_thread")().attr("ident"));
  import_from("os", "register_at_fork")(nb::arg("after_in_child") = nb::cpp_function([interpreter] {
                                          interpreter->main_thread = PyThread_get_thread_ident();
                                        }));
  // A collection must not find objects kept by references that have been dropped.
  import_from("gc", "callbacks")
      .attr("append")(nb::cpp_function(
          [](nb::handle /*phase*/, nb::handle /*counts*/) { dropped_references.release(); }));
  set_interpreter(interpreter);
});

}  // namespace

RetakeGil::~RetakeGil() { lock_interpreter(); }

void drop_reference(PyObject* object) {
  if (holds_gil()) {
    stop_if_unwound([object] { return Py_DecRef(object), true; });
  } else if (!is_exiting()) {
    dropped_references.add(object);
  }
}

nb::object call(nb::handle function, std::initializer_list<PyObject*> arguments) {
  PyObject* result = stop_if_unwound([&] {
    return PyObject_Vectorcall(function.ptr(), arguments.begin(), arguments.size(), nullptr);
  });
  if (result == nullptr) throw_pending_error();
  return nb::steal(result);
}

nb::object import_from(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

bool is_exiting() { return Py_IsInitialized() == 0; }

}  // namespace einkorn::python
