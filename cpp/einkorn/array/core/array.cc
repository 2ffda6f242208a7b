#include "einkorn/array/core/array.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/json/transforms.h"

namespace einkorn::arrays {
namespace {

NdArray read_fixed(const Driver& driver, const IndexTransform& transform, Order order,
                   const FutureState* task) {
  NdArray out = NdArray::allocate(driver.dtype(), shape_of(transform.domain), order);
  if (!is_empty(transform.domain)) driver.read(transform, out, task);
  return out;
}

}  // namespace

Array Array::of(DriverPtr driver, bool readable, bool writable) {
  IndexTransform transform = IndexTransform::identity(driver->domain());
  return {std::move(driver), std::move(transform), readable, writable};
}

Json Array::spec(SpecDetail detail) const {
  Array shown = *this;
  try {
    propagate_bounds(shown.transform, driver->domain());
    simplify_arrays(shown.transform);
    shown = driver->cropped(shown.transform).value_or(shown);
  } catch (const OutOfRangeError&) {
    // A view that lies outside the array for now still has a spec.
    shown = *this;
  }
  Json json = shown.driver->spec(detail);
  json["dtype"] = dtype().name;
  json["transform"] = transform_to_json(shown.transform);
  return json;
}

IndexTransform Array::fixed_transform() const {
  IndexDomain bounds = driver->domain();
  for (Dim& dim : bounds) dim.implicit_lower = dim.implicit_upper = false;
  IndexTransform fixed = transform;
  propagate_bounds(fixed, bounds);
  simplify_arrays(fixed);
  for (Dim& dim : fixed.domain) dim.implicit_lower = dim.implicit_upper = false;
  return fixed;
}

IndexTransform Array::finite_transform() const {
  IndexTransform fixed = fixed_transform();
  if (!std::ranges::all_of(fixed.domain, [](const Dim& dim) { return dim.bounds.finite(); })) {
    throw InvalidArgumentError(
        fmt::format("the domain {} is not finite", domain_text(fixed.domain)));
  }
  return fixed;
}

IndexTransform Array::transform_to_read() const {
  if (!readable) throw InvalidArgumentError("the array was not opened for reading");
  return finite_transform();
}

Array Array::with_transaction(const TransactionPtr& transaction) const {
  const TransactionPtr current = driver->transaction();
  if (!current && !transaction) return *this;
  check_rebinding(current);
  Array bound{driver->with_transaction(transaction), transform, readable, writable};
  if (transaction && transaction->options().repeatable_read) {
    propagate_bounds(bound.transform, bound.driver->domain());
  }
  return bound;
}

std::shared_ptr<void> Array::begin_operation() const {
  const TransactionPtr transaction = driver->transaction();
  return transaction ? transaction->begin_operation() : nullptr;
}

Future<NdArray> Array::read(Order order) const {
  try {
    std::shared_ptr<void> operation = begin_operation();
    IndexTransform fixed = transform_to_read();
    if (is_empty(fixed.domain) || driver->is_quick(fixed)) {
      return Future<NdArray>::run([&] { return read_fixed(*driver, fixed, order, nullptr); });
    }
    const std::shared_ptr<const void> shared = driver->share_read(fixed);
    const auto read = Future<NdArray>::start(
        [from = driver, fixed = std::move(fixed), order, operation = std::move(operation)](
            const FutureState& task) { return read_fixed(*from, fixed, order, &task); });
    return Future<NdArray>(
        {std::make_shared<std::pair<Future<NdArray>, std::shared_ptr<const void>>>(read, shared),
         read.state().get()});
  } catch (...) {
    return Future<NdArray>::run([]() -> NdArray { throw; });
  }
}

NdArray Array::read_now(Order order, const FutureState* task) const {
  return read_fixed(*driver, transform_to_read(), order, task);
}

void Array::read_into(const NdArray& out, const FutureState* task) const {
  const IndexTransform fixed = transform_to_read();
  if (out.dtype != dtype() || out.shape != shape_of(fixed.domain)) {
    throw InvalidArgumentError(fmt::format("cannot read {} of {} into {} of shape {}", dtype().name,
                                           domain_text(fixed.domain), out.dtype.name,
                                           list_text(out.shape)));
  }
  if (!is_empty(fixed.domain)) driver->read(fixed, out, task);
}

void Array::add_parts(std::vector<Part>& parts) const {
  IndexTransform widest = transform;
  for (Dim& dim : widest.domain) dim.bounds = dim.limits();
  if (!is_empty(widest.domain)) driver->add_parts(widest.output_box(), parts);
}

std::vector<Part> Array::parts() const {
  std::vector<Part> parts;
  add_parts(parts);
  return parts;
}

std::vector<Claim> Array::resize_claims() const {
  std::vector<Part> all;
  driver->add_parts(Box(transform.outputs.size()), all);
  std::vector<Claim> claims;
  for (const Part& part : all) claims.push_back({part.driver});
  return claims;
}

Array Array::resolve(bool fix) const {
  driver->refresh();
  if (fix) return with(fixed_transform());
  Array resolved = *this;
  propagate_bounds(resolved.transform, driver->domain());
  return resolved;
}

Array Array::resize(const std::vector<std::optional<Index>>& inclusive_min,
                    const std::vector<std::optional<Index>>& exclusive_max,
                    const ResizeOptions& options) const {
  if (!writable) throw InvalidArgumentError("the array was not opened for writing");
  if (inclusive_min.size() != transform.rank() || exclusive_max.size() != transform.rank()) {
    throw InvalidArgumentError(fmt::format("a resize needs {} bounds", transform.rank()));
  }
  std::vector<std::optional<Index>> ends(transform.outputs.size());
  for (std::size_t in = 0; in < transform.rank(); ++in) {
    const Dim& dim = domain()[in];
    const std::optional<Index> min = inclusive_min[in];
    const std::optional<Index> end = exclusive_max[in];
    if (!min && !end) continue;
    const std::optional<std::size_t> out = sole_output_of(transform, in);
    const Index stride = out ? transform.outputs[*out].stride : 0;
    if (!out || (min && (!dim.implicit_lower || stride != -1)) ||
        (end && (!dim.implicit_upper || stride != 1))) {
      throw InvalidArgumentError(fmt::format(
          "cannot resize dimension {}, {}: only an implicit bound with a stride of 1 can move", in,
          dim.text()));
    }
    const Index offset = transform.outputs[*out].offset;
    ends[*out] = end ? checked_affine(offset, 1, *end) : checked_affine(offset + 1, -1, *min);
  }
  if (std::none_of(ends.begin(), ends.end(), [](auto end) { return end.has_value(); })) {
    return resolve();
  }
  // A resize also adds to or cuts the parts of the array that this view does not show.
  std::vector<std::optional<Interval>> spans(ends.size());
  IndexTransform shown = transform;
  propagate_bounds(shown, driver->domain());
  const Box box = shown.output_box();
  for (std::size_t out = 0; out < ends.size() && !options.tied_bounds && !options.metadata_only;
       ++out) {
    const OutputMap& map = transform.outputs[out];
    if (map.array || std::abs(map.stride) > 1) {
      throw InvalidArgumentError("resizing a strided or gathered view needs resize_tied_bounds");
    }
    spans[out] = box[out];
    if (!map.dim) continue;
    const Dim& dim = domain()[*map.dim];
    if (map.stride > 0 ? dim.implicit_upper : dim.implicit_lower) spans[out]->max = infinity;
  }
  driver->resize(ends, spans, options);
  Array resized = *this;
  propagate_bounds(resized.transform, driver->domain());
  return resized;
}

StoredBoxes Array::stored_boxes() const {
  const IndexTransform fixed = finite_transform();
  if (is_empty(fixed.domain) || std::ranges::any_of(fixed.outputs, [](const OutputMap& map) {
        return map.array != nullptr;
      })) {
    return std::nullopt;
  }
  const Box shown = fixed.output_box();
  // Listing a large array would take longer than reading a small part of it.
  if (16 * volume_of(shown) < volume_of(box_of(driver->domain()))) return std::nullopt;
  const StoredBoxes all = driver->stored_boxes();
  if (!all) return std::nullopt;
  std::vector<Box> boxes;
  double volume = 0;
  for (const Box& stored : *all) {
    if (!boxes_meet(stored, shown)) continue;
    Box box = box_of(fixed.domain);
    for (std::size_t i = 0; i < stored.size(); ++i) {
      const OutputMap& map = fixed.outputs[i];
      if (map.dim)
        box[*map.dim] = box[*map.dim].intersect(stored[i].preimage(map.offset, map.stride));
    }
    if (std::ranges::any_of(box, &Interval::empty)) continue;
    volume += volume_of(box);
    boxes.push_back(std::move(box));
  }
  return volume < volume_of(box_of(fixed.domain)) ? StoredBoxes(std::move(boxes)) : std::nullopt;
}

StorageQuery Array::query_storage(StorageQuery asked) const {
  const IndexTransform fixed = transform_to_read();
  return is_empty(fixed.domain) ? asked : driver->query_storage(fixed, asked);
}

}  // namespace einkorn::arrays
