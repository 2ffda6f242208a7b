#include "einkorn/pipeline/packing/row_builder.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/pipeline/core/casting.h"
#include "einkorn/pipeline/core/map_stage.h"
#include "einkorn/pipeline/packing/numbering.h"

namespace einkorn {
namespace {

Element& follow_path(Element& element, const PackedFeature& feature) {
  Element* at = &element;
  for (const auto& step : feature.path) {
    if (const auto* key = std::get_if<std::string>(&step)) {
      at = &at->as_dict().at(*key);
      continue;
    }
    at->coerce();
    auto* list = at->get<List>();
    const std::size_t place = std::get<std::size_t>(step);
    if (list == nullptr || place >= list->values.size()) {
      throw WrongTypeError(
          fmt::format("expected a sequence of over {}, but got {}", place, at->describe()));
    }
    at = &list->values[place];
  }
  return *at;
}

Sequence to_sequence(Element value) {
  value.coerce();
  if (value.get<String>() != nullptr || value.get<Bytes>() != nullptr) {
    value = List{{std::move(value)}, List::Kind::column};
  }
  if (const auto* list = value.get<List>(); list != nullptr && list->kind == List::Kind::column) {
    const std::int64_t length = std::ssize(list->values);
    return {std::move(value), length};
  }
  Tensor& tensor = value.as_tensor();
  if (tensor.shape.rank() == 0) tensor.shape = {1};
  const std::int64_t length = tensor.shape[0];
  return {std::move(value), length};
}

// `what` is like "the padding value".
Tensor cast_to_fit(const Tensor& tensor, DType dtype, std::string_view what,
                   const std::string& feature) {
  if (tensor.dtype == dtype) return tensor;
  Tensor cast = cast_tensor(tensor, dtype);
  const std::optional<std::int64_t> changed = find_changed_value(tensor, cast);
  if (!changed) return cast;
  throw InvalidArgumentError(fmt::format(
      "packing: for the feature {}, {} {} does not fit {}, the dtype of the row's first document; "
      "cast all documents to a dtype that holds it",
      quote(feature), what, cast_tensor(tensor, DType::float64).data<double>()[*changed],
      dtype_name(dtype)));
}

void conform_sequence(Sequence& sequence, const Sequence& model, const std::string& name) {
  const auto* own = sequence.values.get<Tensor>();
  const auto* other = model.values.get<Tensor>();
  if (own == nullptr && other == nullptr) return;
  if (own == nullptr || other == nullptr ||
      !std::equal(own->shape.begin() + 1, own->shape.end(), other->shape.begin() + 1,
                  other->shape.end())) {
    throw InvalidArgumentError(
        fmt::format("packing: for the feature {}, {} cannot be packed with {}", quote(name),
                    sequence.values.describe(), model.values.describe()));
  }
  if (own->dtype != other->dtype)
    sequence.values = cast_to_fit(*own, other->dtype, "the value", name);
}

template <typename Leaf>
Element fill_form(const Element& form, const Leaf& leaf) {
  const auto fill_all = [&](const std::vector<Element>& forms) {
    std::vector<Element> filled;
    filled.reserve(forms.size());
    for (const Element& child : forms) filled.push_back(fill_form(child, leaf));
    return filled;
  };
  if (const auto* dict = form.get<Dict>()) return Dict{dict->keys, fill_all(dict->values)};
  if (const auto* list = form.get<List>()) return List{fill_all(list->values), list->kind};
  return leaf(*form.get<std::int64_t>());
}

}  // namespace

RowBuilder::RowBuilder(RowLayout layout) : layout_(std::move(layout)) {
  constexpr std::int64_t longest_row = (std::int64_t{1} << 31) - 1;
  if (layout_.features.empty())
    throw InvalidArgumentError("packing: length_struct has no features");
  for (const PackedFeature& feature : layout_.features) {
    require_positive(feature.length, "packing: the length of " + quote(feature.name));
    require_positive(feature.alignment, "packing: the alignment of " + quote(feature.name));
    if (std::max(feature.length, feature.alignment) > longest_row) {
      throw LimitExceededError(
          fmt::format("packing: rows of {} are limited to {}", quote(feature.name), longest_row));
    }
  }
}

Document RowBuilder::read(Element& element) const {
  Document document;
  document.sequences.reserve(layout_.features.size());
  const std::string* name = nullptr;
  try {
    for (const PackedFeature& feature : layout_.features) {
      name = &feature.name;
      document.sequences.push_back(to_sequence(follow_path(element, feature)));
    }
    for (const std::string& key : layout_.listed_keys) {
      name = &key;
      document.listed.push_back(element.as_dict().at(key));
    }
  } catch (const Error& error) {
    throw_error(error.kind(),
                fmt::format("packing: for the feature {}, {}", quote(*name), error.what()));
  }
  return document;
}

void RowBuilder::conform(Document& document, const Document& model) const {
  for (std::size_t i = 0; i < layout_.features.size(); ++i) {
    conform_sequence(document.sequences[i], model.sequences[i], layout_.features[i].name);
  }
}

Element RowBuilder::build(std::span<const Piece> pieces, std::span<const Document* const> documents,
                          const Document& model) {
  std::vector<std::optional<std::array<Tensor, 2>>> numberings(layout_.features.size());
  return fill_form(layout_.form, [&](std::int64_t leaf) -> Element {
    if (leaf < 0) {
      List listed{{}, List::Kind::list};
      for (const Document* document : documents)
        listed.values.push_back(document->listed[static_cast<std::size_t>(-1 - leaf)]);
      return listed;
    }
    const auto feature = static_cast<std::size_t>(leaf / 3);
    if (auto& numbering = numberings[feature]; leaf % 3 != 0) {
      if (!numbering) numbering = build_numbering(feature, pieces);
      return std::move((*numbering)[leaf % 3 - 1]);
    }
    const Sequence& like = model.sequences[feature];
    return like.values.get<Tensor>() != nullptr ? build_values(feature, pieces, like)
                                                : build_column(feature, pieces, like);
  });
}

Element RowBuilder::build_values(std::size_t feature, std::span<const Piece> pieces,
                                 const Sequence& model) {
  const PackedFeature& rule = layout_.features[feature];
  const Tensor& like = *model.values.get<Tensor>();
  Shape shape = like.shape;
  shape[0] = rule.length;
  Tensor row = Tensor::allocate(like.dtype, shape);
  const auto step = static_cast<std::int64_t>(row.buffer.size()) / rule.length;
  std::uint8_t* out = row.buffer.data();
  const auto fill = [&](std::int64_t from, std::int64_t to, const Element& value) {
    if (from >= to) return;
    if (value.is_none()) return static_cast<void>(std::fill(out + from * step, out + to * step, 0));
    const Buffer& bytes = constant(value, like.dtype, rule.name).buffer;
    for (std::uint8_t* at = out + from * step; at < out + to * step;)
      at = std::copy_n(bytes.data(), bytes.size(), at);
  };
  std::int64_t filled = 0;
  for (std::size_t i = feature; i < pieces.size(); i += layout_.features.size()) {
    const Piece& piece = pieces[i];
    fill(filled, piece.offset, rule.padding);
    const std::uint8_t* from = piece.sequence->values.get<Tensor>()->buffer.data();
    std::copy(from + piece.begin * step, from + piece.end * step, out + piece.offset * step);
    filled = piece.offset + piece.end - piece.begin;
  }
  fill(filled, rule.length, rule.padding);
  for (std::size_t i = feature; i < pieces.size() && !rule.first_token.is_none();
       i += layout_.features.size()) {
    if (pieces[i].offset < rule.length)
      fill(pieces[i].offset, pieces[i].offset + 1, rule.first_token);
  }
  return row;
}

Element RowBuilder::build_column(std::size_t feature, std::span<const Piece> pieces,
                                 const Sequence& model) const {
  const PackedFeature& rule = layout_.features[feature];
  const auto& like = model.values.get<List>()->values;
  const Element zero = !like.empty() && like[0].get<String>() != nullptr ? make_string("")
                                                                         : Element(std::int64_t{0});
  List row{std::vector(static_cast<std::size_t>(rule.length),
                       rule.padding.is_none() ? zero : rule.padding),
           List::Kind::column};
  for (std::size_t i = feature; i < pieces.size(); i += layout_.features.size()) {
    const auto from = pieces[i].sequence->values.get<List>()->values.begin();
    std::copy(from + pieces[i].begin, from + pieces[i].end, row.values.begin() + pieces[i].offset);
  }
  return row;
}

std::array<Tensor, 2> RowBuilder::build_numbering(std::size_t feature,
                                                  std::span<const Piece> pieces) const {
  const std::int64_t length = layout_.features[feature].length;
  std::array rows{Tensor::allocate(DType::int32, {length}),
                  Tensor::allocate(DType::int32, {length})};
  auto* segments = rows[0].data<std::int32_t>();
  auto* positions = rows[1].data<std::int32_t>();
  std::int64_t filled = 0;
  const auto pad_to = [&](std::int64_t end) {
    std::fill(segments + filled, segments + end, 0);
    std::fill(positions + filled, positions + end, 0);
  };
  std::int32_t segment = 0;
  for (std::size_t i = feature; i < pieces.size(); i += layout_.features.size()) {
    const std::int64_t offset = pieces[i].offset;
    pad_to(offset);
    filled = offset + pieces[i].end - pieces[i].begin;
    number_piece(++segment, filled - offset, segments + offset, positions + offset);
  }
  pad_to(length);
  return rows;
}

const Tensor& RowBuilder::constant(const Element& value, DType dtype, const std::string& feature) {
  const auto known = constants_.find({&value, dtype});
  if (known != constants_.end()) return known->second;
  Element number = value;
  const Tensor& given = number.as_tensor();
  if (given.shape.count() != 1) {
    throw InvalidArgumentError("packing: a padding or BOS value must be one number, but is " +
                               value.describe());
  }
  return constants_[{&value, dtype}] =
             cast_to_fit(given, dtype, "the padding or BOS value", feature);
}

std::string layout_text(const RowLayout& layout) {
  std::vector<std::string> parts;
  for (const PackedFeature& feature : layout.features) {
    parts.push_back(
        fmt::format("{}={}{}", feature.name, feature.length,
                    feature.alignment > 1 ? fmt::format(" aligned to {}", feature.alignment) : ""));
  }
  std::ranges::sort(parts);
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : ", ") + part;
  return text;
}

}  // namespace einkorn
