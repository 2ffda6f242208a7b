#include "bindings/errors.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <atomic>
#include <new>

#include "bindings/convert.h"
#include "bindings/module.h"
#include "einkorn/base/blame.h"
#include "einkorn/base/error.h"

namespace einkorn::python {
namespace {

// Paths and keys in messages need not be UTF-8.
nb::object to_message(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

nb::object to_exception(const Error& error) {
  const std::string name(error_name(error.kind()));
  return import_from("einkorn.errors", name.c_str())(to_message(error.what()));
}

nb::object to_exception(const InterpreterError& error) {
  nb::object exception = to_python(error.object);
  if (error.note.empty()) return exception;
  const nb::object note = to_message("einkorn: raised by " + error.note);
  const nb::object notes = nb::getattr(exception, "__notes__", nb::list());
  // An exception class may forbid new attributes, and must still reach the user.
  const int known = PySequence_Contains(notes.ptr(), note.ptr());
  if (known == 0) Py_XDECREF(PyObject_CallMethod(exception.ptr(), "add_note", "O", note.ptr()));
  PyErr_Clear();
  return exception;
}

void raise_object(const nb::object& exception) {
  PyErr_Restore(exception.type().inc_ref().ptr(), exception.inc_ref().ptr(),
                PyException_GetTraceback(exception.ptr()));
}

void translate_exception(const std::exception_ptr& error, void* /*payload*/) {
  lock_interpreter();
  try {
    std::rethrow_exception(error);
  } catch (const Error& own) {
    raise_object(to_exception(own));
  } catch (const InterpreterError& interpreter) {
    raise_object(to_exception(interpreter));
  }
}

// einkorn._base.blame.blame_for, which is never dropped.
std::atomic<PyObject*> find_blame{nullptr};

Blame blame_for(nb::handle exception) {
  const auto is_a = [&](PyObject* kind) {
    return PyErr_GivenExceptionMatches(exception.ptr(), kind) != 0;
  };
  if (!is_a(PyExc_Exception)) return Blame::interrupt;
  // With these, a call may fail too.
  if (is_a(PyExc_MemoryError) || is_a(PyExc_RecursionError)) return Blame::job;
  PyObject* find = find_blame;
  return find == nullptr ? Blame::job : nb::cast<Blame>(call(find, {exception.ptr()}));
}

const Bindings error_bindings(Layer::base, [](nb::module_& module) {
  nb::enum_<Blame>(module, "Blame")
      .value("element", Blame::element)
      .value("damage", Blame::damage)
      .value("outage", Blame::outage)
      .value("job", Blame::job);
  module.def("blame_for_own_error", [](std::string_view name) -> std::optional<Blame> {
    for (auto kind = 0; kind <= static_cast<int>(ErrorKind::unknown_outcome); ++kind) {
      if (error_name(static_cast<ErrorKind>(kind)) == name)
        return einkorn::blame_for(static_cast<ErrorKind>(kind));
    }
    return std::nullopt;
  });
  module.def("set_blame_finder", [](nb::callable find) { find_blame = find.release().ptr(); });
  nb::register_exception_translator(translate_exception);
});

}  // namespace

void throw_pending_error() {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  if (traceback != nullptr) PyException_SetTraceback(value, traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  std::rethrow_exception(from_exception(nb::steal(value)));
}

nb::object to_exception(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Error& own) {
    return to_exception(own);
  } catch (const InterpreterError& interpreter) {
    return to_exception(interpreter);
  } catch (const nb::python_error& python) {
    return nb::borrow(python.value());
  } catch (const std::bad_alloc&) {
    return nb::handle(PyExc_MemoryError)();
  } catch (const std::exception& other) {
    return nb::handle(PyExc_RuntimeError)(to_message(other.what()));
  }
}

std::exception_ptr from_exception(nb::handle exception) {
  return std::make_exception_ptr(
      InterpreterError(*wrap(exception).get<OpaquePtr>(), blame_for(exception)));
}

}  // namespace einkorn::python
