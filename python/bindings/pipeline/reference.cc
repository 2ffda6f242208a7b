#include "bindings/pipeline/reference.h"

#include "bindings/errors.h"
#include "einkorn/base/error.h"

namespace einkorn::python {

Reference::Reference(nb::handle owner, const char* attribute)
    : weak_owner_(share(nb::weakref(owner))) {
  if (attribute != nullptr) attribute_ = share(nb::steal(PyUnicode_InternFromString(attribute)));
}

nb::object Reference::get() const {
  nb::object owner = call(weak_owner_.get(), {});
  if (owner.is_none()) throw CancelledError("the dataset or its iterator is gone");
  if (!attribute_) return owner;
  PyObject* value = PyObject_GetAttr(owner.ptr(), attribute_.get());
  if (value == nullptr) throw_pending_error();
  return nb::steal(value);
}

nb::object index_to_python(Index index) {
  if (index == static_cast<std::int64_t>(index)) return nb::int_(static_cast<std::int64_t>(index));
  return nb::steal(PyLong_FromString(index_text(index).c_str(), nullptr, 10));
}

Index index_from_python(nb::handle index) {
  const nb::object integer = nb::steal(PyNumber_Index(index.ptr()));
  if (!integer.is_valid()) throw_pending_error();
  int overflow = 0;
  const std::int64_t narrow = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow == 0) return narrow;
  const std::int64_t high =
      PyLong_AsLongLongAndOverflow((integer >> nb::int_(64)).ptr(), &overflow);
  // Later arithmetic adds offsets without checking.
  if (overflow != 0 || high >> 62 != high >> 63) refuse_index_overflow();
  return Index{high} * (Index{1} << 64) + PyLong_AsUnsignedLongLongMask(integer.ptr());
}

nb::object call_method(nb::handle object, const char* name,
                       std::initializer_list<PyObject*> arguments) {
  const nb::object method = nb::steal(PyObject_GetAttrString(object.ptr(), name));
  if (!method.is_valid()) throw_pending_error();
  return call(method, arguments);
}

}  // namespace einkorn::python
