#include "bindings/arrays/arguments.h"

#include <nanobind/ndarray.h>

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn::python {
namespace {

using arrays::Index;

Json integer_to_json(nb::handle object) {
  int overflow = 0;
  const long long value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow == 0) return value;
  std::uint64_t large = 0;
  if (nb::try_cast(object, large)) return large;
  throw InvalidArgumentError("an integer in JSON must fit 64 bits");
}

bool is_lone_index(nb::handle object) {
  return PyLong_CheckExact(object.ptr()) ||
         (PyIndex_Check(object.ptr()) != 0 && !PyBool_Check(object.ptr()) &&
          PySequence_Check(object.ptr()) == 0 && !nb::hasattr(object, "__len__"));
}

std::optional<Index> to_bound(PyObject* object) {
  if (object == Py_None) return std::nullopt;
  const Index value = PyNumber_AsSsize_t(object, PyExc_IndexError);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

// The start, the stop and the step may each be a sequence, for as many dimensions.
bool append_slices(nb::handle slice, std::vector<arrays::IndexTerm>& terms) {
  // The stable ABI hides a slice's fields, and a name that is a C string is hashed at each use.
  static const nb::handle names[] = {PyUnicode_InternFromString("start"),
                                     PyUnicode_InternFromString("stop"),
                                     PyUnicode_InternFromString("step")};
  const nb::object start = slice.attr(names[0]), stop = slice.attr(names[1]),
                   step = slice.attr(names[2]);
  PyObject* const parts[] = {start.ptr(), stop.ptr(), step.ptr()};
  std::optional<Py_ssize_t> count;
  const auto is_sequence = [](PyObject* part) {
    return part != Py_None && !PyLong_CheckExact(part) && PySequence_Check(part) != 0 &&
           !nb::getattr(part, "ndim", nb::int_(1)).equal(nb::int_(0));
  };
  for (PyObject* part : parts) {
    if (!is_sequence(part)) continue;
    const auto size = static_cast<Py_ssize_t>(nb::len(part));
    if (count && count != size) throw OutOfRangeError("the parts of a slice differ in length");
    count = size;
  }
  for (Py_ssize_t i = 0; i < count.value_or(1); ++i) {
    const auto bound = [&](PyObject* part) {
      return to_bound(count && is_sequence(part) ? nb::object(nb::handle(part)[i]).ptr() : part);
    };
    terms.emplace_back(
        arrays::Slice{bound(parts[0]), bound(parts[1]), bound(parts[2]).value_or(1)});
  }
  return !count;
}

arrays::IndexTerm to_array_term(nb::handle object) {
  const auto is_integer = [](nb::handle item) { return PyLong_CheckExact(item.ptr()); };
  if (arrays::Indices listed; PyList_CheckExact(object.ptr()) && nb::len(object) <= 64 &&
                              std::all_of(object.begin(), object.end(), is_integer) &&
                              nb::try_cast(object, listed)) {
    return arrays::IndexArray{{std::ssize(listed)}, listed};
  }
  const auto [mask_shape, array] =
      nb::cast<std::pair<nb::object, nb::ndarray<const Index, nb::c_contig>>>(
          import_from("einkorn.arrays._index", "index_array")(object));
  const arrays::Indices shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const Index* values = array.data();
  if (mask_shape.is_none()) return arrays::IndexArray{shape, {values, values + array.size()}};
  // These are the positions in the flat mask, which rise.
  const auto sides = nb::cast<arrays::Indices>(mask_shape);
  arrays::Mask mask{shape[0], std::vector(sides.size(), arrays::Indices(shape[0]))};
  arrays::Indices point(sides.size());
  for (Index i = 0; i < mask.count && !sides.empty(); ++i) {
    point.back() += values[i] - (i > 0 ? values[i - 1] : 0);
    for (std::size_t dim = sides.size(); dim-- > 0;) {
      if (point[dim] >= sides[dim]) {
        point[dim - 1] += point[dim] / sides[dim];
        point[dim] %= sides[dim];
      }
      mask.positions[dim][i] = point[dim];
    }
  }
  return mask;
}

// Whether the term is a lone one, which a dimension expression applies to all its dimensions.
bool append_term(nb::handle object, std::vector<arrays::IndexTerm>& terms) {
  if (PySlice_Check(object.ptr())) return append_slices(object, terms);
  if (object.is_none()) {
    terms.emplace_back(arrays::NewAxis());
  } else if (is_lone_index(object)) {
    terms.emplace_back(to_bound(object.ptr()).value_or(0));
  } else {
    terms.push_back(object.ptr() == Py_Ellipsis ? arrays::Ellipsis() : to_array_term(object));
    return false;
  }
  return true;
}

}  // namespace

nb::object text_from(std::string_view bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogateescape"));
}

Json to_json(nb::handle object, int depth) {
  if (depth > max_json_depth) throw InvalidArgumentError("the JSON is nested too deeply");
  PyObject* const raw = object.ptr();
  if (object.is_none()) return nullptr;
  if (PyBool_Check(raw)) return raw == Py_True;
  if (PyLong_Check(raw)) return integer_to_json(object);
  if (PyFloat_Check(raw)) return PyFloat_AsDouble(raw);
  if (PyUnicode_Check(raw)) {
    const auto bytes =
        nb::steal<nb::bytes>(PyUnicode_AsEncodedString(raw, "utf-8", "surrogateescape"));
    if (!bytes.is_valid()) throw nb::python_error();
    return std::string(bytes.c_str(), bytes.size());
  }
  if (PyDict_Check(raw)) {
    Json json = Json::object();
    for (const auto [key, value] : nb::borrow<nb::dict>(object)) {
      json[as_string(to_json(key, depth + 1), "a key")] = to_json(value, depth + 1);
    }
    return json;
  }
  if (PyList_Check(raw) || PyTuple_Check(raw)) {
    Json json = Json::array();
    for (const nb::handle item : object) json.push_back(to_json(item, depth + 1));
    return json;
  }
  return to_json(import_from("einkorn.arrays._json", "simplify")(object), depth + 1);
}

nb::any from_json(const Json& json) {
  nb::object result = nb::none();
  if (json.is_object()) {
    result = nb::dict();
    for (const auto& [key, value] : json.items()) result[text_from(key)] = from_json(value);
  } else if (json.is_array()) {
    nb::list list;
    for (const Json& item : json) list.append(from_json(item));
    result = list;
  } else if (json.is_string()) {
    result = text_from(json.text());
  } else if (json.is_boolean()) {
    result = nb::bool_(json.get<bool>());
  } else if (json.is_number_float()) {
    result = nb::float_(json.get<double>());
  } else if (json.is_number()) {
    result = json.is_number_unsigned() ? nb::int_(json.get<std::uint64_t>())
                                       : nb::int_(json.get<Index>());
  }
  return nb::borrow<nb::any>(result);
}

arrays::IndexSpec to_index_spec(nb::handle key, arrays::IndexMode mode) {
  arrays::IndexSpec spec{{}, mode};
  if (!PyTuple_Check(key.ptr())) {
    spec.scalar = append_term(key, spec.terms);
    return spec;
  }
  spec.terms.reserve(nb::len(key));
  for (const nb::handle term : nb::borrow<nb::tuple>(key)) append_term(term, spec.terms);
  return spec;
}

}  // namespace einkorn::python
