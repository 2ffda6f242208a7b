#include "einkorn/array/data/schema.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "einkorn/array/data/nd_array.h"
#include "einkorn/base/error.h"
#include "einkorn/base/text.h"
#include "einkorn/json/transforms.h"

namespace einkorn::arrays {
namespace {

void merge_shared_json(SharedJson& known, const SharedJson& other, std::string_view name) {
  if (!other) return;
  Json merged = known ? *known : *other;
  merge_json(merged, *other, name);
  known = share_json(std::move(merged));
}

// A fill value has one form for each dtype, so that equal ones compare equal.
SharedJson fill_value_as(const SharedJson& fill_value, const std::optional<DataType>& dtype) {
  if (!fill_value || !dtype) return fill_value;
  return share_json(NdArray::from_json(*dtype, *fill_value).to_json());
}

}  // namespace

Unit Unit::from_json(const Json& json) {
  if (json.is_number()) return {json.get<double>(), ""};
  if (json.is_array() && json.size() == 2 && json[0].is_number() && json[1].is_string()) {
    return {json[0].get<double>(), json[1].text()};
  }
  std::string_view text = trim(as_string(json, "a unit"));
  if (text.starts_with('+')) text.remove_prefix(1);
  Unit unit;
  // Without this check, "nanometre" and "inch" would begin with numbers.
  if (text.find_first_of("-.0123456789") == 0) {
    text.remove_prefix(
        std::from_chars(text.data(), text.data() + text.size(), unit.multiplier).ptr - text.data());
  }
  unit.base = trim(text);
  return unit;
}

Json Unit::to_json() const { return Json::array({multiplier, base}); }

std::string Unit::text() const {
  // TensorStore prints six digits, which are kept to where they say all.
  std::string number = fmt::format("{:g}", multiplier);
  if (std::strtod(number.c_str(), nullptr) != multiplier) number = fmt::format("{}", multiplier);
  if (base.empty()) return number;
  return multiplier == 1 ? base : fmt::format("{} {}", number, base);
}

Schema Schema::from_json(const Json& json) {
  require_known_members(
      json, "a schema",
      {"rank", "dtype", "domain", "chunk_layout", "codec", "fill_value", "dimension_units"});
  Schema schema;
  if (json.contains("rank")) schema.rank = as_integer(json["rank"], "rank", 0, max_rank);
  if (json.contains("dtype")) schema.dtype = DataType::named(as_string(json["dtype"], "dtype"));
  if (json.contains("domain")) schema.set_domain(domain_from_json(json["domain"]));
  if (json.contains("chunk_layout")) schema.layout = ChunkLayout::from_json(json["chunk_layout"]);
  merge_rank(schema.rank, schema.layout.rank);
  if (const Json& codec = member(json, "codec"); !codec.is_null()) {
    as_string(member(codec, "driver"), "a codec's driver");
    schema.codec = share_json(codec);
  }
  if (const Json& fill_value = member(json, "fill_value"); !fill_value.is_null()) {
    schema.fill_value = fill_value_as(share_json(fill_value), schema.dtype);
  }
  if (const Json& units = member(json, "dimension_units"); !units.is_null()) {
    if (!units.is_array()) refuse_json("dimension_units", units, "a list");
    merge_rank(schema.rank, units.size());
    for (const Json& unit : units) {
      schema.units.push_back(unit.is_null() ? std::nullopt : std::optional(Unit::from_json(unit)));
    }
  }
  return schema;
}

Json Schema::to_json() const {
  Json json = Json::object();
  if (rank) json["rank"] = *rank;
  if (dtype) json["dtype"] = dtype->name;
  if (domain) json["domain"] = domain_to_json(*domain);
  Json chunks = layout.to_json();
  chunks.erase("rank");
  if (!chunks.empty()) json["chunk_layout"] = chunks;
  if (codec) json["codec"] = *codec;
  if (fill_value) json["fill_value"] = *fill_value;
  if (has_units()) {
    for (const auto& unit : units)
      json["dimension_units"].push_back(unit ? unit->to_json() : Json());
  }
  return json;
}

void Schema::set_domain(IndexDomain new_domain) {
  merge_rank(rank, new_domain.size());
  domain = std::move(new_domain);
}

bool Schema::has_units() const {
  return std::ranges::any_of(units, [](const auto& unit) { return unit.has_value(); });
}

void Schema::merge(const Schema& other) {
  merge_rank(rank, other.rank);
  if (dtype && other.dtype && dtype != other.dtype) {
    throw InvalidArgumentError(
        fmt::format("the dtype is both {} and {}", dtype->name, other.dtype->name));
  }
  if (other.dtype) dtype = other.dtype;
  if (other.domain) domain = domain ? merge_domains(*domain, *other.domain) : *other.domain;
  layout.merge(other.layout);
  merge_shared_json(codec, other.codec, "the codec");
  fill_value = fill_value_as(fill_value, dtype);
  merge_shared_json(fill_value, fill_value_as(other.fill_value, dtype), "the fill value");
  units.resize(std::max(units.size(), other.units.size()));
  for (std::size_t i = 0; i < other.units.size(); ++i) {
    const std::optional<Unit>& theirs = other.units[i];
    std::optional<Unit>& ours = units[i];
    if (ours && theirs && ours != theirs) {
      throw InvalidArgumentError(fmt::format("the unit of dimension {} is both {} and {}", i,
                                             ours->text(), theirs->text()));
    }
    if (theirs) ours = theirs;
  }
}

Schema Schema::through(const IndexTransform& transform) const {
  Schema view = *this;
  merge_rank(view.rank, transform.outputs.size());
  view.rank = transform.rank();
  view.domain = transform.domain;
  view.layout = layout.through(transform);
  view.units.assign(units.empty() ? 0 : transform.rank(), std::nullopt);
  for (std::size_t in = 0; in < view.units.size(); ++in) {
    const std::optional<std::size_t> out = sole_output_of(transform, in);
    if (!out) continue;
    if (std::optional<Unit>& unit = view.units[in] = units[*out]; unit) {
      unit->multiplier *= static_cast<double>(std::abs(transform.outputs[*out].stride));
    }
  }
  return view;
}

}  // namespace einkorn::arrays
