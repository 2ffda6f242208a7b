#include "bindings/numpy.h"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#include <nanobind/stl/string.h>
#include <numpy/arrayobject.h>

#include <array>

#include "bindings/convert.h"
#include "bindings/errors.h"
#include "bindings/module.h"
#include "einkorn/base/error.h"

namespace einkorn::python {
namespace {

PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}
PyArray_Descr* as_descr(nb::handle object) {
  return reinterpret_cast<PyArray_Descr*>(object.ptr());
}

nb::object checked(void* result) {
  if (result == nullptr) throw_pending_error();
  return nb::steal(static_cast<PyObject*>(result));
}

// Asking NumPy for these is slow.
struct KnownTypes {
  std::array<std::optional<std::optional<DType>>, 512> by_number;
  std::array<SharedObject, dtype_count> plain;
  std::array<SharedObject, dtype_count> labels;
};

std::optional<DType> dtype_by_name(PyArray_Descr* descr) {
  return find_dtype(
      nb::cast<std::string>(nb::handle(reinterpret_cast<PyObject*>(descr)).attr("name")));
}

std::optional<DType> native_dtype(PyArray_Descr* descr) {
  if (!PyArray_ISNBO(descr->byteorder)) return std::nullopt;
  const int number = descr->type_num;
  if (!PyTypeNum_ISNUMBER(number) && !PyTypeNum_ISUSERDEF(number)) return std::nullopt;
  auto& known = holders_own<KnownTypes>().by_number;
  if (number >= std::ssize(known)) return dtype_by_name(descr);
  auto& entry = known[static_cast<std::size_t>(number)];
  if (!entry) entry = dtype_by_name(descr);
  return *entry;
}

// Labels are marked in their dtype's metadata, which copies, views and pickles keep. Such a dtype
// is equal to the plain one.
constexpr const char* labels_mark = "einkorn.labels";

nb::object labels_descr(DType dtype) {
  SharedObject& descr = holders_own<KnownTypes>().labels[static_cast<std::size_t>(dtype)];
  if (descr == nullptr) {
    nb::dict metadata;
    metadata[labels_mark] = true;
    descr =
        share(import_from("numpy", "dtype")(to_numpy_dtype(dtype), nb::arg("metadata") = metadata));
  }
  return nb::borrow(descr.get());
}

std::optional<Tensor> view_array(nb::handle object) {
  const auto dtype = native_dtype(PyArray_DESCR(as_array(object)));
  const auto rank = static_cast<std::size_t>(PyArray_NDIM(as_array(object)));
  if (!dtype || rank > Shape::max_rank) return std::nullopt;
  nb::object copy;
  if (!PyArray_ISCARRAY_RO(as_array(object))) {
    object = copy = checked(PyArray_NewCopy(as_array(object), NPY_CORDER));
  }
  PyArrayObject* array = as_array(object);
  static_assert(sizeof(npy_intp) == sizeof(std::int64_t));
  const Shape shape(std::span(reinterpret_cast<const std::int64_t*>(PyArray_DIMS(array)), rank));
  const auto size = static_cast<std::size_t>(shape.count()) * dtype_size(*dtype);
  return Tensor{Buffer(share(object), PyArray_DATA(array), size),
                shape,
                *dtype,
                !PyArray_ISWRITEABLE(array),
                {.are_labels = is_array_of_labels(object)}};
}

std::optional<Tensor> view_scalar(nb::handle object) {
  const nb::object descr = checked(PyArray_DescrFromScalar(object.ptr()));
  const auto dtype = native_dtype(as_descr(descr));
  if (!dtype || as_descr(descr)->typeobj != Py_TYPE(object.ptr())) return std::nullopt;
  if (*dtype >= DType::bfloat16)
    return view_array(checked(PyArray_FromScalar(object.ptr(), nullptr)));
  Tensor tensor = Tensor::allocate(*dtype, {});
  PyArray_ScalarAsCtype(object.ptr(), tensor.buffer.data());
  return tensor;
}

const Bindings numpy_bindings(Layer::base, [](nb::module_&) {
  if (_import_array() < 0) throw nb::python_error();
});

}  // namespace

std::optional<Tensor> view_numpy(nb::handle object) {
  if (PyArray_CheckExact(object.ptr())) {
    if (PyArray_NDIM(as_array(object)) == 0) return std::nullopt;
    return view_array(object);
  }
  if (PyArray_IsScalar(object.ptr(), Generic)) return view_scalar(object);
  return std::nullopt;
}

std::optional<Tensor> coerce_numpy(nb::handle object) {
  if (!PyArray_Check(object.ptr()) && !nb::hasattr(object, "__array__") &&
      !nb::hasattr(object, "__array_interface__")) {
    return std::nullopt;
  }
  return view_array(
      checked(PyArray_CheckFromAny(object.ptr(), nullptr, 0, 0, NPY_ARRAY_NOTSWAPPED, nullptr)));
}

std::optional<std::size_t> numpy_bytes(nb::handle object) {
  if (!PyArray_Check(object.ptr())) return std::nullopt;
  return static_cast<std::size_t>(PyArray_NBYTES(as_array(object)));
}

bool is_array_of_labels(nb::handle object) {
  if (!PyArray_CheckExact(object.ptr())) return false;
  PyObject* metadata = PyDataType_METADATA(PyArray_DESCR(as_array(object)));
  return metadata != nullptr && PyDict_GetItemString(metadata, labels_mark) != nullptr;
}

nb::object view_as_labels(nb::handle object) {
  if (PyArray_CheckExact(object.ptr()) && !is_array_of_labels(object)) {
    if (const auto dtype = native_dtype(PyArray_DESCR(as_array(object)))) {
      return object.attr("view")(labels_descr(*dtype));
    }
  }
  return nb::borrow(object);
}

nb::object to_numpy(const Tensor& tensor) {
  nb::object descr =
      tensor.meaning.are_labels ? labels_descr(tensor.dtype) : to_numpy_dtype(tensor.dtype);
  if (tensor.shape.rank() == 0) {
    return checked(PyArray_Scalar(tensor.buffer.data(), as_descr(descr), nullptr));
  }
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, as_descr(descr.release()), static_cast<int>(tensor.shape.rank()),
      reinterpret_cast<const npy_intp*>(tensor.shape.begin()), nullptr, tensor.buffer.data(),
      tensor.read_only ? 0 : NPY_ARRAY_WRITEABLE, nullptr));
  if (tensor.buffer.data() == nullptr) return array;
  nb::object owner = checked(PyCapsule_New(new Buffer(tensor.buffer), nullptr, [](PyObject* self) {
    delete static_cast<Buffer*>(PyCapsule_GetPointer(self, nullptr));
  }));
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) != 0) throw_pending_error();
  return array;
}

DType to_dtype(nb::handle dtype) {
  if (nb::isinstance<nb::str>(dtype)) {
    if (const auto found = find_dtype(nb::cast<std::string>(dtype))) return *found;
  }
  const nb::object descr = import_from("numpy", "dtype")(dtype);
  if (const auto found = native_dtype(as_descr(descr))) return *found;
  throw InvalidArgumentError(std::string("the dtype ") + nb::str(descr).c_str() +
                             " is not a number type in this machine's byte order");
}

nb::object to_numpy_dtype(DType dtype) {
  SharedObject& descr = holders_own<KnownTypes>().plain[static_cast<std::size_t>(dtype)];
  if (descr == nullptr) {
    const std::string name(dtype_name(dtype));
    const nb::object type =
        dtype >= DType::bfloat16 ? import_from("ml_dtypes", name.c_str()) : nb::cast(name);
    descr = share(import_from("numpy", "dtype")(type));
  }
  return nb::borrow(descr.get());
}

}  // namespace einkorn::python
