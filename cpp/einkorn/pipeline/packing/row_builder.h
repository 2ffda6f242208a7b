// What the packers share: the features that they pack, and how pieces of documents become a row.
#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "einkorn/base/element.h"

namespace einkorn {

struct PackedFeature {
  std::string name;                                          // For messages and states.
  std::vector<std::variant<std::string, std::size_t>> path;  // To its value in an element.
  std::int64_t length = 0;
  bool is_meta = false;  // It is never cut, and has no segment ids or positions.
  std::int64_t alignment = 1;
  Element padding;      // None for zeros.
  Element first_token;  // If set, it replaces the first of each piece.
};

struct RowLayout {
  std::vector<PackedFeature> features;
  // Keys of the elements whose values are not packed but listed, one for each document of the row.
  std::vector<std::string> listed_keys;
  // A row's tree. The leaf 3 * i + k stands for feature i's values, segment ids or positions, for k
  // of 0, 1 or 2. The leaf -1 - j stands for the list of listed key j.
  Element form;
};

// One feature of one document: a tensor of rank 1 or more, or else a column of other values.
struct Sequence {
  Element values;
  std::int64_t length = 0;
};

struct Document {
  std::vector<Sequence> sequences;  // One for each feature.
  std::vector<Element> listed;
};

// Part of a sequence, at its place in a row.
struct Piece {
  const Sequence* sequence;
  std::int64_t begin;
  std::int64_t end;
  std::int64_t offset;
};

// One thread uses it.
class RowBuilder {
 public:
  explicit RowBuilder(RowLayout layout);
  const RowLayout& layout() const { return layout_; }

  // Throws if the element lacks a feature.
  Document read(Element& element) const;
  // Gives the document the model's dtypes. Throws if their shapes differ after the first axis.
  void conform(Document& document, const Document& model) const;

  // `pieces` holds, for each of the documents in turn, one for each feature. `model` gives the
  // dtypes.
  Element build(std::span<const Piece> pieces, std::span<const Document* const> documents,
                const Document& model);

 private:
  Element build_values(std::size_t feature, std::span<const Piece> pieces, const Sequence& model);
  Element build_column(std::size_t feature, std::span<const Piece> pieces,
                       const Sequence& model) const;
  // The segment ids and the positions.
  std::array<Tensor, 2> build_numbering(std::size_t feature, std::span<const Piece> pieces) const;
  const Tensor& constant(const Element& value, DType dtype, const std::string& feature);

  RowLayout layout_;
  std::map<std::pair<const Element*, DType>, Tensor> constants_;
};

// What saved states record of a layout.
std::string layout_text(const RowLayout& layout);

}  // namespace einkorn
