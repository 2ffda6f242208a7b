#include "einkorn/index/indexing.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/error.h"

namespace einkorn::arrays {
namespace {

// The sliced dimension, and the offset of its map.
std::pair<Dim, Index> slice_dim(const Dim& dim, const Slice& slice) {
  const Index step = slice.step;
  if (step == 0 || step == INT64_MIN) throw OutOfRangeError(fmt::format("Invalid stride {}", step));
  const bool forward = step > 0;
  if (slice.start && !is_finite(*slice.start) && *slice.start != (forward ? -infinity : infinity)) {
    throw OutOfRangeError(fmt::format("Invalid start index {}", *slice.start));
  }
  const Index first = slice.start.value_or(forward ? dim.bounds.min : dim.bounds.max);
  const Index last = slice.stop ? checked_affine(*slice.stop, forward ? -1 : 1, 1)
                                : (forward ? dim.bounds.max : dim.bounds.min);
  const Interval range = forward ? Interval::closed(first, last) : Interval::closed(last, first);
  if (!dim.limits().contains(range)) {
    throw OutOfRangeError(fmt::format("Slice interval {} is not contained within domain {}",
                                      range.text(), dim.limits().text()));
  }
  if (!is_finite(first) && std::abs(step) != 1) {
    throw OutOfRangeError(fmt::format("a slice with the stride {} needs a finite start", step));
  }
  const Index origin = first / step;
  const Index max =
      is_finite(last) ? origin + ceil_divide(range.size(), std::abs(step)) - 1 : infinity;
  // As in TensorStore, a backward slice with either bound given has two explicit bounds.
  const bool is_whole = !slice.start && !slice.stop;
  return {Dim{{origin, max},
              forward ? !slice.start && dim.implicit_lower : is_whole && dim.implicit_upper,
              forward ? !slice.stop && dim.implicit_upper : is_whole && dim.implicit_lower,
              dim.label},
          first - origin * step};
}

std::pair<Dim, Index> slice_numbered_dim(const IndexDomain& domain, std::size_t dim,
                                         const Slice& slice) {
  try {
    return slice_dim(domain[dim], slice);
  } catch (const Error& error) {
    throw OutOfRangeError(fmt::format("cannot slice dimension {}: {}", dim, error.what()));
  }
}

bool is_array_term(const IndexTerm& term) {
  return std::holds_alternative<IndexArray>(term) || std::holds_alternative<Mask>(term);
}

Indices array_term_shape(const IndexTerm& term) {
  if (const auto* mask = std::get_if<Mask>(&term)) return {mask->count};
  return std::get<IndexArray>(term).shape;
}

// How many dimensions the term takes, counting a new axis as one and an ellipsis as none.
std::size_t term_width(const IndexTerm& term) {
  if (const auto* mask = std::get_if<Mask>(&term)) return mask->positions.size();
  return std::holds_alternative<Ellipsis>(term) ? 0 : 1;
}

template <typename Kind>
std::size_t count_terms(const std::vector<IndexTerm>& terms) {
  return std::ranges::count_if(
      terms, [](const IndexTerm& term) { return std::holds_alternative<Kind>(term); });
}

// Works in the "middle" space: the old dimensions, with the new axes among them.
class Indexer {
 public:
  // Without `dims` the terms apply to the first dimensions, in order.
  Indexer(const IndexTransform& old, const IndexSpec& spec, const Dims* dims)
      : old_(old), spec_(spec), slots_(old.rank() + count_terms<NewAxis>(spec.terms)) {
    inner_.domain.reserve(slots_.size());
    inner_.outputs.resize(old.rank());
    assign_terms(dims);
    find_joint_shape();
  }

  IndexTransform build() {
    if (has_joint_ && !joint_slot_) add_joint_dims();
    std::size_t old_dim = 0;
    for (std::size_t at = 0; at <= slots_.size(); ++at) {
      if (joint_slot_ == at) add_joint_dims();
      for (const auto& [slot, term] : lone_masks_) {
        if (slot == at && spec_.mode == IndexMode::outer) add_dims(array_term_shape(*term));
      }
      if (at < slots_.size()) add_slot(slots_[at], old_dim);
    }
    check_rank(inner_.rank());
    for (const Slot& slot : slots_) {
      if (slot.term != nullptr && is_array_term(*slot.term)) map_array(slot);
    }
    return compose(old_, std::move(inner_));
  }

  // After build(): the new dimensions that came from `dims`, in the order of the terms.
  Dims new_selection(const Dims& dims) const {
    Dims selected;
    const auto add = [&](std::size_t first, std::size_t count) {
      for (std::size_t i = 0; i < count; ++i) selected.push_back(first + i);
    };
    if (has_joint_ && !joint_slot_) add(joint_first_, joint_shape_.size());
    for (const std::size_t dim : dims) {
      if (joint_slot_ == dim) add(joint_first_, joint_shape_.size());
      add(slots_[dim].first_new, slots_[dim].new_count);
    }
    return selected;
  }

 private:
  struct Slot {
    const IndexTerm* term = nullptr;
    std::size_t part = 0;  // Which of a mask's dimensions this is.
    std::size_t old_dim = 0;
    std::size_t first_new = 0;
    std::size_t new_count = 0;
  };

  void assign_terms(const Dims* dims) {
    const std::size_t ellipses = count_terms<Ellipsis>(spec_.terms);
    if (ellipses > 1) throw OutOfRangeError("An index can only have a single ellipsis (`...`)");
    std::size_t width = 0;
    for (const IndexTerm& term : spec_.terms) width += term_width(term);
    const std::size_t available = dims != nullptr ? dims->size() : slots_.size();
    if (width > available || (dims != nullptr && ellipses == 0 && width != available)) {
      const std::size_t uncounted = dims != nullptr ? 0 : slots_.size() - old_.rank();
      throw OutOfRangeError(fmt::format("the index is for {} dimensions, and there are {}",
                                        width - uncounted, available - uncounted));
    }
    const auto slot_at = [&](std::size_t i) { return dims != nullptr ? (*dims)[i] : i; };
    std::size_t next = 0;
    bool interrupted = false;
    bool consecutive = true;
    for (const IndexTerm& term : spec_.terms) {
      if (is_array_term(term)) {
        const bool is_lone = term_width(term) == 0;
        if (is_lone && dims != nullptr && spec_.mode == IndexMode::outer) {
          throw OutOfRangeError("a dimension expression's oindex cannot take a lone boolean");
        }
        if (is_lone) lone_masks_.emplace_back(next, &term);
        // Among selected dimensions, a lone boolean has no place of its own.
        const bool is_placeless = is_lone && dims != nullptr;
        if (!joint_slot_ && !is_placeless) joint_slot_ = slot_at(next);
        consecutive = consecutive && !interrupted && !is_placeless;
        has_joint_ = true;
      } else if (has_joint_ && !std::holds_alternative<Index>(term)) {
        interrupted = true;
      }
      if (std::holds_alternative<Ellipsis>(term)) next += available - width;
      for (std::size_t part = 0; part < term_width(term); ++part) {
        slots_[slot_at(next++)] = {.term = &term, .part = part};
      }
    }
    if (spec_.mode == IndexMode::outer) has_joint_ = false;
    if (spec_.mode != IndexMode::numpy || !consecutive) joint_slot_.reset();
  }

  void find_joint_shape() {
    for (const IndexTerm& term : spec_.terms) {
      if (!has_joint_ || !is_array_term(term)) continue;
      const Indices shape = array_term_shape(term);
      if (shape.size() > joint_shape_.size()) {
        joint_shape_.insert(joint_shape_.begin(), shape.size() - joint_shape_.size(), 1);
      }
      for (std::size_t i = 0; i < shape.size(); ++i) {
        Index& joint = joint_shape_[joint_shape_.size() - shape.size() + i];
        if (joint != 1 && shape[i] != 1 && joint != shape[i]) {
          throw OutOfRangeError(fmt::format("Incompatible index array shapes: {} vs {}",
                                            list_text(shape), list_text(joint_shape_)));
        }
        if (joint == 1) joint = shape[i];
      }
    }
  }

  void add_dims(const Indices& shape) {
    for (const Index size : shape) inner_.domain.push_back({{0, size - 1}});
  }

  void add_joint_dims() {
    joint_first_ = inner_.rank();
    add_dims(joint_shape_);
  }

  void add_slot(Slot& slot, std::size_t& old_dim) {
    slot.first_new = inner_.rank();
    if (slot.term != nullptr && std::holds_alternative<NewAxis>(*slot.term)) {
      inner_.domain.push_back({{0, 0}, true, true});
      slot.new_count = 1;
      return;
    }
    slot.old_dim = old_dim++;
    OutputMap& map = inner_.outputs[slot.old_dim];
    if (slot.term == nullptr) {
      map = OutputMap::of_dim(inner_.rank());
      inner_.domain.push_back(old_.domain[slot.old_dim]);
    } else if (const auto* index = std::get_if<Index>(slot.term)) {
      map = OutputMap::constant(*index);
    } else if (const auto* slice = std::get_if<Slice>(slot.term)) {
      auto [dim, offset] = slice_numbered_dim(old_.domain, slot.old_dim, *slice);
      map = OutputMap::of_dim(inner_.rank(), offset, slice->step);
      inner_.domain.push_back(std::move(dim));
    } else if (!has_joint_ && slot.part == 0) {
      add_dims(array_term_shape(*slot.term));
    }
    slot.new_count = inner_.rank() - slot.first_new;
  }

  void map_array(const Slot& slot) {
    const Indices shape = array_term_shape(*slot.term);
    std::size_t first = joint_first_ + joint_shape_.size() - shape.size();
    for (const Slot& other : slots_) {
      if (!has_joint_ && other.term == slot.term && other.part == 0) first = other.first_new;
    }
    const auto* mask = std::get_if<Mask>(slot.term);
    IndexArray array{Indices(inner_.rank(), 1), mask != nullptr
                                                    ? mask->positions[slot.part]
                                                    : std::get<IndexArray>(*slot.term).values};
    std::copy(shape.begin(), shape.end(), array.shape.data() + first);
    inner_.outputs[slot.old_dim] =
        array.values.empty() ? OutputMap::constant(0)
                             : OutputMap{.array = std::make_shared<IndexArray>(std::move(array))};
  }

  const IndexTransform& old_;
  const IndexSpec& spec_;
  std::vector<Slot> slots_;
  // Masks of rank 0 take no slot, and stand before one.
  std::vector<std::pair<std::size_t, const IndexTerm*>> lone_masks_;
  bool has_joint_ = false;
  std::optional<std::size_t> joint_slot_;  // If not set, the joint dimensions come first.
  Indices joint_shape_;
  std::size_t joint_first_ = 0;
  IndexTransform inner_;
};

}  // namespace

IndexTransform apply_index(const IndexTransform& transform, const IndexSpec& spec) {
  return Indexer(transform, spec, nullptr).build();
}

Selected apply_index(const IndexTransform& transform, const Dims& dims, IndexSpec spec) {
  if (spec.scalar) spec.terms.assign(dims.size(), IndexTerm(spec.terms[0]));
  Indexer indexer(transform, spec, &dims);
  IndexTransform result = indexer.build();
  return {std::move(result), indexer.new_selection(dims)};
}

IndexTransform slice_by_domain(const IndexTransform& transform, const IndexDomain& domain) {
  const bool by_position = count_labels(domain) == 0 || count_labels(transform.domain) == 0;
  if ((by_position || count_labels(domain) < domain.size()) && domain.size() != transform.rank()) {
    throw OutOfRangeError(fmt::format("the domain {} must have the rank of {}", domain_text(domain),
                                      domain_text(transform.domain)));
  }
  IndexTransform inner = IndexTransform::identity(transform.domain);
  std::size_t next_unlabelled = 0;
  for (std::size_t i = 0; i < domain.size(); ++i) {
    const Dim& wanted = domain[i];
    std::size_t match = i;
    if (!by_position) {
      match = wanted.label.empty() ? next_unlabelled : 0;
      while (match < transform.rank() && transform.domain[match].label != wanted.label) ++match;
      if (match == transform.rank()) {
        throw OutOfRangeError(fmt::format("no dimension of {} matches {}",
                                          domain_text(transform.domain), wanted.text()));
      }
      if (wanted.label.empty()) next_unlabelled = match + 1;
    }
    Dim& dim = inner.domain[match];
    if (!dim.limits().contains(wanted.bounds)) {
      throw OutOfRangeError(fmt::format("cannot slice dimension {}, {}, by {}", match, dim.text(),
                                        wanted.bounds.text()));
    }
    dim = {wanted.bounds, false, false, dim.label.empty() ? wanted.label : dim.label};
  }
  return substitute(transform, std::move(inner));
}

}  // namespace einkorn::arrays
