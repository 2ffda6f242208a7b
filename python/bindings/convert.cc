#include "bindings/convert.h"

#include <array>
#include <atomic>

#include "bindings/errors.h"
#include "bindings/numpy.h"
#include "einkorn/base/error.h"

namespace einkorn::python {
namespace {

constexpr int deepest_nesting = 100;

// The keys of one form of dict on both sides of the border. Pipelines repeat a few forms, so two
// small caches spare converting the keys of each element.
struct DictForm {
  Keys keys;
  SharedObject names;  // A tuple of str.
};
struct DictForms {
  static constexpr std::size_t size = 61;
  std::array<DictForm, size> by_names;
  std::array<DictForm, size> by_keys;
};

std::optional<std::string_view> view_utf8(PyObject* text) {
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text, &size);
  if (data != nullptr) return std::string_view(data, static_cast<std::size_t>(size));
  PyErr_Clear();
  return std::nullopt;
}

nb::object to_str(std::string_view text) {
  PyObject* result = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  if (result == nullptr) throw_pending_error();
  return nb::steal(result);
}

// Null unless every key is a plain str. The caller guards the dict.
Keys keys_of(PyObject* dict) {
  PyObject* key = nullptr;
  std::size_t hash = 0;
  for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, nullptr) != 0;) {
    if (!PyUnicode_CheckExact(key)) return nullptr;
    hash = hash * 31 + static_cast<std::size_t>(PyObject_Hash(key));
  }
  DictForm& form = holders_own<DictForms>().by_names[hash % DictForms::size];
  bool same = form.keys && std::ssize(*form.keys) == PyDict_Size(dict);
  for (Py_ssize_t at = 0, i = 0; same && PyDict_Next(dict, &at, &key, nullptr) != 0; ++i) {
    PyObject* known = PyTuple_GetItem(form.names.get(), i);
    same = key == known || PyUnicode_Compare(key, known) == 0;
  }
  if (same) return form.keys;

  const nb::tuple names{nb::handle(dict)};
  std::vector<std::string> texts;
  for (const nb::handle name : names) {
    const auto text = view_utf8(name.ptr());
    if (!text) return nullptr;
    texts.emplace_back(*text);
  }
  form = {make_keys(std::move(texts)), share(names)};
  return form.keys;
}

nb::object names_of(const Keys& keys) {
  const auto address = reinterpret_cast<std::uintptr_t>(keys.get());
  DictForm& form = holders_own<DictForms>().by_keys[address % DictForms::size];
  if (form.keys != keys) {
    nb::list names;
    for (const std::string& key : *keys) names.append(to_str(key));
    form = {keys, share(nb::tuple(names))};
  }
  return nb::borrow(form.names.get());
}

bool open_object(nb::handle object, Element& native, int depth);

void append_opened(std::vector<Element>& values, PyObject* child, int depth) {
  if (depth >= deepest_nesting) {
    throw LimitExceededError("an element is nested more than 100 deep, or contains itself");
  }
  const nb::object held = nb::borrow(child);
  if (!open_object(held, values.emplace_back(), depth + 1)) values.back() = wrap(held);
}

bool open_dict(PyObject* object, Element& native, int depth) {
  const nb::ft_object_guard guard(object);
  Dict dict{keys_of(object), {}};
  if (!dict.keys) return false;
  dict.values.reserve(dict.keys->size());
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(object, &at, nullptr, &value) != 0;) {
    append_opened(dict.values, value, depth);
  }
  if (dict.values.size() != dict.keys->size()) {
    throw InvalidArgumentError("a dict changed size while the pipeline read it");
  }
  native = std::move(dict);
  return true;
}

// Of a list or a tuple. The caller guards it.
PyObject* item_of(PyObject* sequence, bool is_list, Py_ssize_t i) {
  return is_list ? PyList_GetItem(sequence, i) : PyTuple_GetItem(sequence, i);
}

void open_sequence(PyObject* object, List::Kind kind, Element& native, int depth) {
  const nb::ft_object_guard guard(object);
  const bool is_list = kind != List::Kind::tuple;
  List list{{}, kind};
  list.values.reserve(static_cast<std::size_t>(Py_SIZE(object)));
  for (Py_ssize_t i = 0; i < Py_SIZE(object); ++i) {
    append_opened(list.values, item_of(object, is_list, i), depth);
  }
  native = std::move(list);
}

Bytes view_bytes(nb::handle bytes) {
  return {Buffer(share(bytes), PyBytes_AsString(bytes.ptr()),
                 static_cast<std::size_t>(PyBytes_Size(bytes.ptr())))};
}

bool open_string(nb::handle object, Element& native) {
  const auto text = view_utf8(object.ptr());
  if (text) native = String{Buffer(share(object), text->data(), text->size())};
  return text.has_value();
}

bool open_object(nb::handle object, Element& native, int depth) {
  PyObject* raw = object.ptr();
  if (PyDict_CheckExact(raw)) return open_dict(raw, native, depth);
  if (PyUnicode_CheckExact(raw)) return open_string(object, native);
  if (PyLong_CheckExact(raw)) {
    int overflow = 0;
    const std::int64_t value = PyLong_AsLongLongAndOverflow(raw, &overflow);
    if (overflow != 0) return false;
    native = value;
  } else if (PyFloat_CheckExact(raw)) {
    native = PyFloat_AsDouble(raw);
  } else if (PyBool_Check(raw)) {
    native = raw == Py_True;
  } else if (PyBytes_CheckExact(raw)) {
    native = view_bytes(object);
  } else if (PyList_CheckExact(raw) || PyTuple_CheckExact(raw)) {
    open_sequence(raw, PyList_CheckExact(raw) ? List::Kind::list : List::Kind::tuple, native,
                  depth);
  } else if (auto tensor = view_numpy(object)) {
    native = std::move(*tensor);
  } else {
    return object.is_none();
  }
  return true;
}

bool coerce_object(nb::handle object, Element& native) {
  PyObject* raw = object.ptr();
  if (open_object(object, native, 0)) return true;
  if (PyUnicode_Check(raw)) return open_string(object, native);
  if (PyBytes_Check(raw) || PyByteArray_Check(raw) || PyMemoryView_Check(raw)) {
    native = view_bytes(nb::bytes(object));
  } else if (auto tensor = coerce_numpy(object)) {
    native = std::move(*tensor);
  } else if (numpy_bytes(object)) {
    // An array of strings or objects is a batch of them.
    if (nb::cast<int>(object.attr("ndim")) == 0)
      return open_object(object.attr("item")(), native, 0);
    const bool flat = nb::cast<int>(object.attr("ndim")) == 1;
    const char kind = nb::str(object.attr("dtype").attr("kind")).c_str()[0];
    const nb::object rows =
        flat && (kind == 'U' || kind == 'S') ? object.attr("tolist")() : nb::list(object);
    open_sequence(rows.ptr(), List::Kind::column, native, 0);
  } else if (nb::isinstance(object, import_from("collections.abc", "Mapping"))) {
    return open_dict(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(object).ptr(), native,
                     0);
  } else if (PyList_Check(raw) || PyTuple_Check(raw)) {
    open_sequence(raw, PyList_Check(raw) ? List::Kind::list : List::Kind::tuple, native, 0);
  } else {
    return false;
  }
  return true;
}

// Looks at a few children of each container, so that it is cheap for any object.
std::size_t estimate_bytes(PyObject* object, int depth) {
  constexpr std::size_t small_object = 32;
  constexpr Py_ssize_t sampled = 32;
  if (PyLong_Check(object) || PyFloat_Check(object) || object == Py_None) return small_object;
  if (PyBytes_Check(object)) return static_cast<std::size_t>(PyBytes_Size(object));
  if (PyUnicode_Check(object)) return static_cast<std::size_t>(PyUnicode_GetLength(object));
  if (PyByteArray_Check(object)) return static_cast<std::size_t>(PyByteArray_Size(object));
  if (const auto bytes = numpy_bytes(object)) return *bytes;
  if (depth == 0) return small_object;
  std::size_t total = 0;
  Py_ssize_t seen = 0;
  Py_ssize_t count = 0;
  if (PyDict_Check(object)) {
    const nb::ft_object_guard guard(object);
    count = PyDict_Size(object);
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; seen < sampled && PyDict_Next(object, &at, nullptr, &value) != 0;
         ++seen) {
      total += estimate_bytes(nb::borrow(value).ptr(), depth - 1);
    }
  } else if (const bool is_list = PyList_Check(object); is_list || PyTuple_Check(object)) {
    const nb::ft_object_guard guard(object);
    for (; seen < std::min(sampled, count = Py_SIZE(object)); ++seen) {
      total += estimate_bytes(nb::borrow(item_of(object, is_list, seen)).ptr(), depth - 1);
    }
  } else {
    // A guarded static would deadlock if the import let go of the GIL.
    static constinit std::atomic<PyObject*> contents{nullptr};
    if (contents == nullptr)
      contents = import_from("einkorn._base.sizes", "contents").release().ptr();
    const nb::object inner = call(contents.load(), {object});
    return PyLong_Check(inner.ptr()) ? nb::cast<std::size_t>(inner)
                                     : estimate_bytes(inner.ptr(), depth - 1);
  }
  return seen == 0 ? small_object
                   : total * static_cast<std::size_t>(count) / static_cast<std::size_t>(seen);
}

class PythonObject final : public Opaque {
 public:
  explicit PythonObject(nb::handle object) : object_(object.inc_ref().ptr()) {}
  PythonObject(const PythonObject&) = delete;
  PythonObject& operator=(const PythonObject&) = delete;
  ~PythonObject() override { drop_reference(object_); }

  PyObject* get() const { return object_; }

  bool open(Element& native) const override {
    return in_python([&] { return open_object(object_, native, 0); });
  }
  bool coerce(Element& native) const override {
    return in_python([&] { return coerce_object(object_, native); });
  }
  std::size_t bytes() const override {
    return in_python([&] { return estimate_bytes(object_, 4); });
  }
  std::string type_name() const override {
    const InterpreterPause leave_as_found;
    return in_python(
        [&] { return std::string(nb::str(nb::handle(object_).type().attr("__name__")).c_str()); });
  }

 private:
  PyObject* object_;
};

struct ToPython {
  nb::object operator()(std::monostate) const { return nb::none(); }
  nb::object operator()(bool flag) const { return nb::bool_(flag); }
  nb::object operator()(std::int64_t integer) const { return nb::int_(integer); }
  nb::object operator()(double real) const { return nb::float_(real); }
  nb::object operator()(const Bytes& bytes) const {
    return nb::bytes(bytes.buffer.data(), bytes.buffer.size());
  }
  nb::object operator()(const String& text) const { return to_str(text.buffer.view()); }
  nb::object operator()(const Tensor& tensor) const { return to_numpy(tensor); }
  nb::object operator()(const OpaquePtr& opaque) const {
    return nb::borrow(static_cast<const PythonObject&>(*opaque).get());
  }

  nb::object operator()(const Dict& dict) const {
    nb::dict result;
    if (dict.values.empty()) return result;
    const nb::object names = names_of(dict.keys);
    for (std::size_t i = 0; i < dict.values.size(); ++i) {
      const nb::object value = to_python(dict.values[i]);
      if (PyDict_SetItem(result.ptr(), PyTuple_GetItem(names.ptr(), static_cast<Py_ssize_t>(i)),
                         value.ptr()) != 0) {
        throw_pending_error();
      }
    }
    return result;
  }

  nb::object operator()(const List& list) const {
    nb::list result;
    for (const Element& value : list.values) result.append(to_python(value));
    if (list.kind == List::Kind::column)
      return import_from("einkorn._elements.batching", "column_array")(result);
    if (list.kind == List::Kind::tuple) return nb::tuple(result);
    return result;
  }
};

}  // namespace

Element wrap(nb::handle object) {
  if (object.is_none()) return {};
  return OpaquePtr(std::make_shared<PythonObject>(object));
}

Element to_native(nb::handle object) {
  Element native;
  return open_object(object, native, 0) ? std::move(native) : wrap(object);
}

nb::object to_python(const Element& element) { return std::visit(ToPython(), element.value()); }

}  // namespace einkorn::python
