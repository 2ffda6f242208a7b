// Tokenize over an encoder of Python's, the lengths of documents, and the lines of a file.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/convert.h"
#include "bindings/errors.h"
#include "bindings/handles.h"
#include "bindings/module.h"
#include "bindings/paths.h"
#include "einkorn/ops/text/tokenize.h"
#include "einkorn/pipeline/map/lengths.h"
#include "einkorn/record/json_lines/line_scanner.h"
#include "einkorn/store/open/spec.h"

namespace einkorn::python {
namespace {

// `encode` takes a list of strings or of bytes, and gives the two arrays of EncodedTexts.
OpHandle tokenize_op(nb::handle arguments, nb::handle encode, bool takes_bytes,
                     std::optional<std::int32_t> bos, std::optional<std::int32_t> eos) {
  const auto encode_all = [function = share(encode), takes_bytes](std::span<const Buffer> texts) {
    return in_python([&] {
      nb::list strings;
      for (const Buffer& text : texts)
        strings.append(takes_bytes ? to_python(Bytes{text}) : to_python(String{text}));
      const nb::object pair = call(function.get(), {strings.ptr()});
      return ops::EncodedTexts{to_native(pair[0]).as_tensor(), to_native(pair[1]).as_tensor()};
    });
  };
  Parameters checked("Tokenize", to_native(arguments).as_dict());
  return {ops::make_tokenize(checked, {encode_all, bos, eos})};
}

std::shared_ptr<const PinnedFile> pinned(const nb::bytes& path) {
  return std::make_shared<PinnedFile>(resolve_url(path_from(path)));
}

// Its number and its bytes, or None at the end.
nb::any next_line(json_lines::LineScanner& scanner) {
  const std::optional<json_lines::Line> line = in_library([&] { return scanner.next_whole(); });
  if (!line) return nb::borrow<nb::any>(nb::none());
  return nb::borrow<nb::any>(
      nb::make_tuple(line->number, nb::bytes(line->text.data(), line->text.size())));
}

// The start of what a file decompresses to.
nb::bytes plain_start(const nb::bytes& path) {
  return bytes_of(without_gil([file = pinned(path)] {
    const ObjectPtr object = file->get();
    FileStream stream(file, codec_of(*object), 0, object->size());
    return std::string(stream.next().substr(0, 4096));
  }));
}

const Bindings text_bindings(Layer::sources, [](nb::module_& module) {
  using namespace nb::literals;
  using json_lines::LineScanner;
  module.def("tokenize_op", tokenize_op, "arguments"_a, "encode"_a, "takes_bytes"_a, "bos"_a.none(),
             "eos"_a.none());
  module.attr("max_documents") = max_documents;
  module.def("knows_lengths", [](const MapHandle& dataset, const std::vector<std::string>& keys) {
    return knows_lengths(*dataset.stage, keys);
  });
  module.def("measure_lengths", [](const MapHandle& dataset, const std::string& key) {
    return nb::borrow<nb::any>(
        to_python(without_gil([&] { return measure_lengths(dataset.stage, key); })));
  });
  nb::class_<LineScanner>(module, "LineScanner")
      .def("__init__",
           [](LineScanner* self, const nb::bytes& path) {
             without_gil([&, file = pinned(path)] { new (self) LineScanner(file); });
           })
      .def("next", next_line);
  module.def("plain_start", plain_start);
});

}  // namespace
}  // namespace einkorn::python
