// Arrays and their views, and the memory that they are read into and written from.
#include <fmt/core.h>
#include <nanobind/stl/variant.h>

#include "bindings/arrays/arguments.h"
#include "bindings/arrays/context.h"
#include "bindings/arrays/future.h"
#include "bindings/arrays/transaction.h"
#include "bindings/errors.h"
#include "bindings/numpy.h"
#include "einkorn/array/core/array_copy.h"
#include "einkorn/array/core/batch.h"
#include "einkorn/array/data/text_conversion.h"
#include "einkorn/array/formats/image_file.h"
#include "einkorn/array/open/group.h"
#include "einkorn/array/views/views.h"

namespace einkorn::python {
namespace {

using namespace arrays;
using OptionalBounds = std::vector<std::optional<Index>>;

nb::object decode_stored(std::string_view text) {
  PyObject* decoded = PyUnicode_FromStringAndSize(text.data(), std::ssize(text));
  if (decoded != nullptr) return nb::steal(decoded);
  const nb::python_error error;
  if (!error.matches(PyExc_UnicodeDecodeError)) throw std::bad_alloc();
  throw CorruptDataError(
      fmt::format("a stored string is not UTF-8: {}", nb::str(error.value()).c_str()));
}

// The array's elements are adjacent, in some order of its dimensions.
nb::object to_ndarray(const NdArray& array) {
  const std::size_t count = array.count();
  const Buffer bytes = array.buffer.slice(0, count * array.dtype.size);
  const std::size_t rank = array.shape.size();
  if (array.dtype.is_number() && rank >= 1 && rank <= Shape::max_rank &&
      array.strides == dense_strides(array.shape, array.dtype.size)) {
    return to_numpy({bytes, Shape(array.shape), array.dtype.number});
  }
  nb::object elements;
  if (array.dtype.is_variable()) {
    const bool is_bytes = array.dtype.name == "string";
    nb::list texts;
    for (const auto text :
         std::span(reinterpret_cast<const std::string_view*>(array.data()), count)) {
      texts.append(is_bytes ? nb::bytes(text.data(), text.size()) : decode_stored(text));
    }
    elements = texts;
  } else {
    elements = to_numpy({bytes, {static_cast<Index>(bytes.size())}, DType::uint8});
  }
  return import_from("einkorn.arrays._memory", "arrange")(elements, array.dtype.name, array.shape,
                                                          array.strides);
}

NdArray view_memory(nb::handle owner, std::uintptr_t address, const std::string& dtype,
                    Indices shape, Indices strides) {
  check_rank(shape.size());
  // NOLINTNEXTLINE(performance-no-int-to-ptr): NumPy gives the address as an integer.
  const Buffer memory(share(owner), reinterpret_cast<const void*>(address), 0);
  return {DataType::named(dtype), std::move(shape), std::move(strides), memory};
}

NdArray copy_strings(const nb::tuple& texts, const std::string& dtype, const Indices& shape) {
  check_rank(shape.size());
  NdArray array = NdArray::allocate(DataType::named(dtype), shape);
  fill_with_texts(array, [&](std::size_t i) -> std::string {
    const nb::object text = texts[i];
    if (nb::isinstance<nb::str>(text)) {
      Py_ssize_t size = 0;
      const char* utf8 = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
      if (utf8 == nullptr) throw nb::python_error();
      return {utf8, static_cast<std::size_t>(size)};
    }
    if (nb::bytes bytes; dtype == "string" && nb::try_cast(text, bytes))
      return {bytes.c_str(), bytes.size()};
    throw WrongTypeError(fmt::format("an array of {} cannot hold a {}", dtype,
                                     nb::str(text.type().attr("__name__")).c_str()));
  });
  return array;
}

nb::bytes generation_bytes(const Generation& generation) {
  return nb::bytes(generation.data(), generation.size());
}

// Calls function(domain, chunk, generation), and gives what `convert` makes of the result.
template <typename Convert>
auto chunk_function(const nb::callable& function, bool fills, Convert convert) {
  return [function = share(function), fills, convert](
             const IndexDomain& domain, const NdArray& chunk, const Generation& generation) {
    auto result = in_python([&] {
      const nb::object elements = to_ndarray(chunk);
      auto answer =
          convert(call(function.get(), {nb::cast(IndexTransform::identity(domain)).ptr(),
                                        elements.ptr(), generation_bytes(generation).ptr()}));
      // Python has a copy of strings.
      if (fills && chunk.dtype.is_variable()) {
        chunk.assign(nb::cast<NdArray>(
            import_from("einkorn.arrays._memory", "view_memory")(elements, chunk.dtype.name)));
      }
      return answer;
    });
    unlock_interpreter();
    return result;
  };
}

Array make_virtual(const std::optional<nb::callable>& read,
                   const std::optional<nb::callable>& write, nb::handle schema,
                   const std::optional<ContextHandle>& context) {
  ChunkFunctions functions;
  if (read) {
    functions.read = chunk_function(*read, true, [](nb::handle stamp) -> std::optional<ChunkStamp> {
      if (stamp.is_none()) return std::nullopt;
      const auto [generation, time] = nb::cast<std::pair<nb::bytes, double>>(stamp);
      return ChunkStamp{{generation.c_str(), generation.size()}, time};
    });
  }
  if (write) {
    functions.write =
        chunk_function(*write, false, [](nb::handle done) { return done.ptr() == Py_True; });
  }
  return virtual_chunked(std::move(functions), Schema::from_json(to_json(schema)),
                         context_of(context));
}

Array open_tiff_page(const KvStore& file, const Json& spec) {
  const InterpreterPause as_it_was;
  Array page = in_python([&] {
    return nb::cast<Array>(import_from("einkorn.arrays._images.tiff", "open_page")(
        file, from_json(member(spec, "page"))));
  });
  unlock_interpreter();
  return page;
}

const ImageDriverRegistration tiff_registration({"tiff", {{"page", nullptr}}, open_tiff_page});

FutureHandle begin_read(const Array& array, bool fortran, Batch* batch) {
  const Order order = fortran ? Order::fortran : Order::c;
  const auto future =
      without_gil([&] { return batch != nullptr ? batch->read(array, order) : array.read(order); });
  return {future.state(),
          [](const std::any& value) { return to_ndarray(std::any_cast<const NdArray&>(value)); }};
}

template <typename Source>
FutureHandle write_from(const Array& array, const Source& source, bool source_stays) {
  const SourceUse use = source_stays ? SourceUse::stays : SourceUse::may_change;
  return {without_gil([&] { return array.write(source, use); }).state()};
}

void bind_array(nb::module_& module) {
  using Self = const Array&;
  nb::class_<Array>(module, "Array")
      .def("dtype", [](Self self) { return self.dtype().name; })
      .def_ro("readable", &Array::readable)
      .def_ro("writable", &Array::writable)
      .def("transform", [](Self self) { return self.transform; })
      .def("shape",
           [](Self self) {
             return tuple_of(self.domain(), [](const Dim& dim) { return dim.bounds.size(); });
           })
      .def("rank", [](Self self) { return self.transform.rank(); })
      .def("layout",
           [](Self self) {
             const ChunkLayout layout = self.schema().layout;
             Json json = layout.to_json();
             json["rank"] = self.transform.rank();
             return from_json(ChunkLayout::from_json(json).to_json());
           })
      .def("with_transform",
           [](Self self, const IndexTransform& transform) { return self.with(transform); })
      .def("with_mode",
           [](Self self, bool readable, bool writable) {
             return Array{self.driver, self.transform, self.readable && readable,
                          self.writable && writable};
           })
      .def(
          "index",
          [](Self self, nb::handle key, IndexMode mode) {
            return self.with(apply_index(self.transform, to_index_spec(key, mode)));
          },
          nb::arg("key").none(), nb::arg("mode"))
      .def("schema", [](Self self) { return from_json(self.schema().to_json()); })
      .def("spec",
           [](Self self, bool minimal) {
             const Json spec = self.spec(minimal ? SpecDetail::minimal : SpecDetail::full);
             return self.driver->chunk_store() ? from_json(spec) : from_json(normalize_spec(spec));
           })
      .def("printed_spec", [](Self self) { return from_json(self.spec(SpecDetail::printed)); })
      .def("kvstore", [](Self self) { return self.driver->kvstore(); })
      .def("base", [](Self self) { return self.driver->base(self.transform); })
      .def("attributes",
           [](Self self) { return from_json(without_gil([&] { return read_attributes(self); })); })
      .def("change_attributes",
           [](Self self, nb::handle set, const std::vector<std::string>& removed) {
             without_gil([&, values = to_json(set)] { change_attributes(self, values, removed); });
           })
      .def("transaction",
           [](Self self) { return optional_transaction(self.driver->transaction()); })
      .def(
          "with_transaction",
          [](Self self, const OptionalTransaction& transaction) {
            return without_gil(
                [&] { return self.with_transaction(transaction.value_or(nullptr)); });
          },
          nb::arg("transaction").none())
      .def("read", begin_read, nb::arg("fortran"), nb::arg("batch").none())
      .def("write", write_from<NdArray>)
      .def("copy_from", write_from<Array>)
      .def("may_overlap",
           [](Self self, Self target) {
             return without_gil([&] { return may_overlap(self, target); });
           })
      .def("resize_claims", &Array::resize_claims)
      .def("reading_claims",
           [](Self self) {
             std::vector<Claim> claims;
             for (const Part& part : self.parts()) {
               // A user's function may itself write, and would wait for ever.
               if (part.kind != Part::Kind::functions)
                 claims.push_back({part.driver, part.box, true});
             }
             return claims;
           })
      .def("stored_folders",
           [](Self self) {
             std::vector<KvStore> folders;
             for (const Part& part : self.parts()) {
               if (const auto folder = part.driver->kvstore()) folders.push_back(*folder);
             }
             return folders;
           })
      .def("whole", [](Self self) { return Array::of(self.driver, self.readable, self.writable); })
      .def("resolve",
           [](Self self, bool fix) { return without_gil([&] { return self.resolve(fix); }); })
      .def("resize",
           [](Self self, const OptionalBounds& min, const OptionalBounds& max, bool metadata_only,
              bool tied_bounds, bool expand_only, bool shrink_only) {
             return without_gil([&] {
               return self.resize(min, max, {metadata_only, tied_bounds, expand_only, shrink_only});
             });
           })
      .def("query_storage",
           [](Self self, bool not_stored, bool fully_stored) {
             const StorageQuery answer =
                 without_gil([&] { return self.query_storage({not_stored, fully_stored}); });
             return std::pair(answer.not_stored, answer.fully_stored);
           })
      .def("cast",
           [](Self self, const std::string& dtype) { return cast(self, DataType::named(dtype)); })
      .def("downsample", downsample)
      // The same array, which keeps the object alive for as long as it or a view of it exists.
      .def("keeping", [](Array self, nb::handle object) {
        const auto both =
            std::make_shared<std::pair<DriverPtr, SharedObject>>(self.driver, share(object));
        self.driver = DriverPtr(both, both->first.get());
        return self;
      });
}

const Bindings array_bindings(Layer::array, [](nb::module_& module) {
  using Layers = const std::vector<Array>&;
  nb::class_<NdArray>(module, "Memory")
      .def_static("view", view_memory)
      .def_static("of_strings", copy_strings)
      .def_static("from_json",
                  [](const std::string& dtype, nb::handle json) {
                    return NdArray::from_json(DataType::named(dtype), to_json(json));
                  })
      .def("to_numpy",
           [](const NdArray& self) { return nb::borrow<nb::any>(to_ndarray(self.copy())); })
      .def("to_json", [](const NdArray& self) { return from_json(self.to_json()); });
  nb::class_<Batch>(module, "Batch").def(nb::init<>()).def("submit", &Batch::submit);
  bind_array(module);
  module.def(
      "open_array",
      [](nb::handle spec, std::optional<bool> read, std::optional<bool> write,
         const std::optional<ContextHandle>& context, const std::optional<ContextHandle>& stores,
         const OptionalTransaction& transaction) {
        return without_gil([&, json = to_json(spec)] {
          return open(json, {read, write, context_of(context), context_of(stores),
                             transaction.value_or(nullptr)});
        });
      },
      nb::arg("spec"), nb::arg("read").none(), nb::arg("write").none(), nb::arg("context").none(),
      nb::arg("stores").none(), nb::arg("transaction").none());
  module.def("array_in_memory", array_in_memory);
  module.def("virtual_chunked", make_virtual, nb::arg("read").none(), nb::arg("write").none(),
             nb::arg("schema"), nb::arg("context").none());
  module.def("overlay_arrays", [](Layers layers, nb::handle schema) {
    return overlay(layers, Schema::from_json(to_json(schema)));
  });
  module.def("stack_arrays", [](Layers layers, Index axis, nb::handle schema) {
    return stack(layers, axis, Schema::from_json(to_json(schema)));
  });
  module.def("concat_arrays",
             [](Layers layers, const std::variant<Index, std::string>& axis, nb::handle schema) {
               return concat(layers, axis, Schema::from_json(to_json(schema)));
             });
});

}  // namespace
}  // namespace einkorn::python
