#include "einkorn/array/data/chunk_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "einkorn/base/error.h"

namespace einkorn::arrays {
namespace {

constexpr Index default_chunk_elements = Index{1} << 20;
constexpr const char* soft_suffix = "_soft_constraint";

template <typename T>
void merge_constraint(Constraint<T>& known, const Constraint<T>& other, std::string_view name) {
  if (!other.value) return;
  if (known.hard && other.hard && known.value != other.value) {
    throw InvalidArgumentError(fmt::format("the chunk layout's {} is both {} and {}", name,
                                           dump_json(*known.value), dump_json(*other.value)));
  }
  if (!known.value || other.hard) known = other;
}

template <typename T>
void merge_constraint(std::vector<Constraint<T>>& known, const std::vector<Constraint<T>>& other,
                      std::string_view name) {
  known.resize(std::max(known.size(), other.size()));
  for (std::size_t i = 0; i < other.size(); ++i) {
    merge_constraint(known[i], other[i], fmt::format("{} in dimension {}", name, i));
  }
}

// Reads `name` and its soft twin. `parse` gives nothing for a value that asks for nothing.
template <typename T, typename Parse>
void parse_per_dim(const Json& json, const std::string& name, std::optional<std::size_t>& rank,
                   std::vector<Constraint<T>>& out, Parse parse) {
  for (const bool hard : {true, false}) {
    const Json& list = member(json, hard ? name : name + soft_suffix);
    if (list.is_null()) continue;
    if (!list.is_array()) refuse_json(name, list, "a list");
    merge_rank(rank, list.size());
    std::vector<Constraint<T>> values;
    for (const Json& item : list) {
      const std::optional<T> value = item.is_null() ? std::nullopt : parse(item);
      values.push_back({value, hard && value});
    }
    merge_constraint(out, values, name);
  }
}

ChunkGrid parse_grid(const Json& json, std::optional<std::size_t>& rank) {
  ChunkGrid grid;
  if (json.is_null()) return grid;
  require_known_members(json, "a chunk grid",
                        {"rank", "shape", "shape_soft_constraint", "aspect_ratio",
                         "aspect_ratio_soft_constraint", "elements", "elements_soft_constraint"});
  if (json.contains("rank")) merge_rank(rank, as_integer(json["rank"], "rank", 0, max_rank));
  parse_per_dim(json, "shape", rank, grid.shape, [](const Json& item) {
    const Index size = as_integer(item, "a chunk's size", -1, infinity);
    return size == 0 ? std::nullopt : std::optional(size);
  });
  for (Constraint<Index>& size : grid.shape) size.hard = size.hard && size.value != -1;
  parse_per_dim(json, "aspect_ratio", rank, grid.aspect_ratio, [](const Json& item) {
    if (!item.is_number() || !(item.get<double>() >= 0 && item.get<double>() < 1e30))
      refuse_json("a ratio", item, "positive");
    return item == 0 ? std::nullopt : std::optional(item.get<double>());
  });
  for (const bool hard : {true, false}) {
    const Index elements =
        integer_member(json, hard ? "elements" : "elements_soft_constraint", 0, 0, INT64_MAX);
    if (elements > 0) merge_constraint(grid.elements, {elements, hard}, "elements");
  }
  return grid;
}

template <typename T>
void put_constraint(Json& json, const std::string& name, const Constraint<T>& constraint) {
  if (constraint.value) json[constraint.hard ? name : name + soft_suffix] = *constraint.value;
}

template <typename T>
void put_constraint(Json& json, const std::string& name, const std::vector<Constraint<T>>& values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::optional<T>& value = values[i].value;
    if (!value) continue;
    Json& list = json[values[i].hard ? name : name + soft_suffix];
    if (list.is_null()) list = Json::Items(values.size());
    list[i] = *value;
  }
}

template <typename T>
Constraint<T> constraint_at(const std::vector<Constraint<T>>& values, std::size_t dim) {
  return dim < values.size() ? values[dim] : Constraint<T>();
}

std::vector<Constraint<Index>> all_hard(const Indices& values) {
  std::vector<Constraint<Index>> constraints;
  for (const Index value : values) constraints.push_back({value, true});
  return constraints;
}

Index nearest_divisor(Index number, Index target) {
  for (Index distance = 0; distance < std::min<Index>(target, 1 << 22); ++distance) {
    if (number % (target - distance) == 0) return target - distance;
    if (number % (target + distance) == 0) return target + distance;
  }
  return number;
}

}  // namespace

void merge_rank(std::optional<std::size_t>& known, std::optional<std::size_t> rank) {
  if (!rank) return;
  check_rank(*rank);
  if (known && known != rank) {
    throw InvalidArgumentError(fmt::format("the rank is both {} and {}", *known, *rank));
  }
  known = rank;
}

std::optional<std::size_t> sole_output_of(const IndexTransform& transform, std::size_t input) {
  std::optional<std::size_t> found;
  for (std::size_t out = 0; out < transform.outputs.size(); ++out) {
    if (transform.outputs[out].dim != input) continue;
    if (found) return std::nullopt;
    found = out;
  }
  return transform.indexes_by_array(input) ? std::nullopt : found;
}

void ChunkGrid::merge(const ChunkGrid& other) {
  merge_constraint(shape, other.shape, "shape");
  merge_constraint(aspect_ratio, other.aspect_ratio, "aspect ratio");
  merge_constraint(elements, other.elements, "number of elements");
}

Indices ChunkGrid::choose_shape(const IndexDomain& domain) const {
  Indices chosen(domain.size());
  const auto choose = [&](double scale) {
    double product = 1;
    for (std::size_t i = 0; i < domain.size(); ++i) {
      const Index extent = std::clamp<Index>(domain[i].bounds.size(), 1, infinity);
      const double ratio = constraint_at(aspect_ratio, i).value.value_or(1);
      const Index share = static_cast<Index>(std::clamp(scale * ratio, 1.0, 0x1p62));
      chosen[i] = constraint_at(shape, i).value.value_or(std::min(share, extent));
      if (chosen[i] == -1) chosen[i] = extent;
      product *= static_cast<double>(chosen[i]);
    }
    return product;
  };
  const auto target = static_cast<double>(elements.value.value_or(default_chunk_elements));
  double fits = 0;
  double too_large = 0x1p100;
  for (int step = 0; step < 200; ++step) {
    const double middle = (fits + too_large) / 2;
    (choose(middle) <= target ? fits : too_large) = middle;
  }
  choose(fits);
  return chosen;
}

ChunkLayout ChunkLayout::from_json(const Json& json) {
  require_known_members(
      json, "a chunk layout",
      {"rank", "inner_order", "inner_order_soft_constraint", "grid_origin",
       "grid_origin_soft_constraint", "chunk", "write_chunk", "read_chunk", "codec_chunk"});
  ChunkLayout layout;
  if (json.contains("rank")) layout.rank = as_integer(json["rank"], "rank", 0, max_rank);
  for (const bool hard : {true, false}) {
    const Json& given = member(json, hard ? "inner_order" : "inner_order_soft_constraint");
    if (given.is_null()) continue;
    const Indices order = as_integers(given, "inner_order");
    for (Index dim = 0; dim < std::ssize(order); ++dim) {
      if (std::ranges::count(order, dim) != 1) {
        refuse_json("inner_order", given, "a permutation");
      }
    }
    merge_rank(layout.rank, order.size());
    merge_constraint(layout.inner_order, {order, hard}, "inner order");
  }
  parse_per_dim(json, "grid_origin", layout.rank, layout.grid_origin,
                [](const Json& item) { return std::optional(as_integer(item, "grid_origin")); });
  const ChunkGrid both = parse_grid(member(json, "chunk"), layout.rank);
  layout.write_chunk = layout.read_chunk = both;
  layout.codec_chunk.aspect_ratio = both.aspect_ratio;
  layout.write_chunk.merge(parse_grid(member(json, "write_chunk"), layout.rank));
  layout.read_chunk.merge(parse_grid(member(json, "read_chunk"), layout.rank));
  layout.codec_chunk.merge(parse_grid(member(json, "codec_chunk"), layout.rank));
  return layout;
}

ChunkLayout ChunkLayout::exactly(const Indices& origin, const Dims& order,
                                 const Indices& write_shape, const Indices& read_shape) {
  ChunkLayout layout;
  layout.rank = origin.size();
  layout.inner_order = {Indices(order.begin(), order.end()), true};
  layout.grid_origin = all_hard(origin);
  layout.write_chunk.shape = all_hard(write_shape);
  layout.read_chunk.shape = all_hard(read_shape);
  return layout;
}

Json ChunkLayout::to_json() const {
  Json json = Json::object();
  if (rank != 0) put_constraint(json, "inner_order", inner_order);
  put_constraint(json, "grid_origin", grid_origin);
  bool shows_rank = !json.empty();
  for (const auto& [name, grid] : {std::pair("write_chunk", &write_chunk),
                                   {"read_chunk", &read_chunk},
                                   {"codec_chunk", &codec_chunk}}) {
    Json members = Json::object();
    put_constraint(members, "shape", grid->shape);
    put_constraint(members, "aspect_ratio", grid->aspect_ratio);
    shows_rank = shows_rank || !members.empty();
    put_constraint(members, "elements", grid->elements);
    if (!members.empty()) json[name] = members;
  }
  if (rank && !shows_rank) json["rank"] = *rank;
  return json;
}

void ChunkLayout::merge(const ChunkLayout& other) {
  merge_rank(rank, other.rank);
  merge_constraint(inner_order, other.inner_order, "inner order");
  merge_constraint(grid_origin, other.grid_origin, "grid origin");
  write_chunk.merge(other.write_chunk);
  read_chunk.merge(other.read_chunk);
  codec_chunk.merge(other.codec_chunk);
}

ChunkLayout ChunkLayout::through(const IndexTransform& transform) const {
  if (!rank) return *this;
  ChunkLayout view;
  view.rank = transform.rank();
  const std::pair<const ChunkGrid*, ChunkGrid*> grids[] = {{&write_chunk, &view.write_chunk},
                                                           {&read_chunk, &view.read_chunk},
                                                           {&codec_chunk, &view.codec_chunk}};
  Indices places(transform.rank(), max_rank);
  for (std::size_t in = 0; in < transform.rank(); ++in) {
    const std::optional<std::size_t> sole = sole_output_of(transform, in);
    const std::size_t out = sole.value_or(max_rank);
    const OutputMap map = sole ? transform.outputs[out] : OutputMap();
    Constraint<Index> origin = constraint_at(grid_origin, out);
    if (origin.value) {
      const Index distance = checked_affine(*origin.value, -1, map.offset);
      origin.value = map.stride > 0 ? ceil_divide(distance, map.stride)
                                    : floor_divide(distance, map.stride) + 1;
    }
    view.grid_origin.push_back(origin);
    for (const auto& [from, to] : grids) {
      Constraint<Index> size = constraint_at(from->shape, out);
      if (size.value) *size.value /= std::gcd(*size.value, map.stride);
      to->shape.push_back(size);
      Constraint<double> ratio = constraint_at(from->aspect_ratio, out);
      if (ratio.value) *ratio.value /= static_cast<double>(std::abs(map.stride));
      to->aspect_ratio.push_back(ratio);
      to->elements = from->elements;
    }
    if (const auto& order = inner_order.value; order && sole) {
      places[in] = std::find(order->begin(), order->end(), out) - order->begin();
    }
  }
  if (inner_order.value) {
    Indices order(transform.rank());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](Index a, Index b) { return places[a] < places[b]; });
    view.inner_order = {order, inner_order.hard};
  }
  return view;
}

Indices ChunkLayout::choose_chunk_shape(const IndexDomain& domain) const {
  ChunkGrid both = write_chunk;
  both.merge(read_chunk);
  return both.choose_shape(domain);
}

std::pair<Indices, Indices> ChunkLayout::choose_write_and_read_shapes(
    const IndexDomain& domain) const {
  Indices read = read_chunk.choose_shape(domain);
  ChunkGrid wanted = write_chunk;
  wanted.shape.resize(domain.size());
  for (std::size_t i = 0; i < domain.size(); ++i) {
    Constraint<Index>& size = wanted.shape[i];
    if (size.value > 0 && !constraint_at(read_chunk.shape, i).hard) {
      read[i] = nearest_divisor(*size.value, read[i]);
    }
    if (!size.value && !wanted.elements.value) size.value = read[i];
  }
  Indices write = wanted.choose_shape(domain);
  for (std::size_t i = 0; i < domain.size(); ++i) {
    if (wanted.shape[i].hard && write[i] % read[i] != 0) {
      throw InvalidArgumentError(
          fmt::format("the write chunk {} is no multiple of the read chunk {}", list_text(write),
                      list_text(read)));
    }
    const bool reaches_end = write[i] >= domain[i].bounds.size();
    write[i] =
        read[i] *
        std::max<Index>(1, (write[i] + (reaches_end ? read[i] - 1 : (read[i] - 1) / 2)) / read[i]);
  }
  return {write, read};
}

}  // namespace einkorn::arrays
