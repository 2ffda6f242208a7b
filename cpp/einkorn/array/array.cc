#include "einkorn/array/array.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "einkorn/array/array_copy.h"
#include "einkorn/array/loan.h"
#include "einkorn/array/write_queue.h"
#include "einkorn/base/host.h"

namespace einkorn::arrays {
namespace {

// A source up to this size is copied at once, so that its writer need not wait.
constexpr std::size_t eagerly_copied_bytes = std::size_t{1} << 20;

void require_finite_domain(const IndexDomain& domain) {
  for (const Dim& dim : domain) {
    if (!dim.bounds.finite()) {
      throw InvalidArgumentError(fmt::format("the domain {} is not finite", domain_text(domain)));
    }
  }
}

IndexTransform transform_to_write(const Array& array, const DataType& from) {
  if (!array.writable) throw InvalidArgumentError("the array was not opened for writing");
  if (!is_safe_conversion(from, array.dtype())) {
    throw InvalidArgumentError(fmt::format("writing {} to an array of {} needs an explicit astype",
                                           from.name, array.dtype().name));
  }
  IndexTransform transform = array.fixed_transform();
  require_finite_domain(transform.domain);
  return transform;
}

NdArray read_fixed(const Driver& driver, const IndexTransform& transform, Order order,
                   const FutureState* task) {
  NdArray out = NdArray::allocate(driver.dtype(), shape_of(transform.domain), order);
  if (!is_empty(transform.domain)) driver.read(transform, out, task);
  return out;
}

NdArray broadcast(const NdArray& source, const IndexDomain& target) {
  const IndexTransform alignment = align_domains(domain_of_shape(source.shape), target);
  Indices strides(target.size());
  for (std::size_t i = 0; i < source.shape.size(); ++i) {
    if (const auto dim = alignment.outputs[i].dim) strides[*dim] = source.strides[i];
  }
  return source.view(0, shape_of(target), std::move(strides));
}

// Done with the commit, or sooner if someone waits for it: the source is then copied.
Future<Done> when_given_back(const std::shared_ptr<Loan>& loan, const Future<Done>& commit) {
  const Future<Done> copy;
  copy.state()->when_wanted([loan, copy] {
    try {
      if (loan->give_back()) copy.state()->set_value(Done());
    } catch (const std::bad_alloc&) {
      return;
    }
  });
  commit.state()->when_done([copy, stored = commit.state().get()] {
    if (stored->error()) copy.state()->set_error(stored->error());
    copy.state()->set_value(Done());
  });
  return copy;
}

WriteFutures failed_write() {
  const Future<Done> future;
  future.state()->set_error(capture_error());
  return {future, future};
}

}  // namespace

void check_cancelled(const FutureState* task) {
  if (task != nullptr && task->done()) throw CancelledError("the operation was cancelled");
}

void Driver::read_together(std::span<const DriverRead> reads) const {
  blocking_for(reads.size(), 16,
               [&](std::size_t i) { read(*reads[i].transform, *reads[i].out, nullptr); });
}

DriverPtr Driver::with_transaction(const TransactionPtr& /*transaction*/) const {
  throw UnsupportedError("an array in NumPy's memory cannot be in a transaction");
}

Future<Done> Driver::write(const IndexTransform& /*transform*/, const NdArray& /*source*/) const {
  throw UnsupportedError("this kind of array cannot be written");
}

void Driver::resize(const std::vector<std::optional<Index>>& /*ends*/,
                    const std::vector<std::optional<Interval>>& /*spans*/,
                    const ResizeOptions& /*options*/) const {
  throw UnsupportedError("this kind of array cannot be resized");
}

StorageQuery Driver::query_storage(const IndexTransform& /*transform*/,
                                   StorageQuery /*asked*/) const {
  throw UnsupportedError("this kind of array has no storage statistics");
}

std::optional<Array> Driver::base(const IndexTransform& /*transform*/) const {
  return std::nullopt;
}

std::optional<Array> Driver::cropped(const IndexTransform& /*transform*/) const {
  return std::nullopt;
}

bool Driver::may_alias(const Driver& other) const {
  const auto ours = kvstore();
  const auto theirs = other.kvstore();
  return this == &other || (ours && theirs && ours->cache_url("") == theirs->cache_url(""));
}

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

IndexTransform Array::transform_to_read() const {
  if (!readable) throw InvalidArgumentError("the array was not opened for reading");
  IndexTransform fixed = fixed_transform();
  require_finite_domain(fixed.domain);
  return fixed;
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
    return Future<NdArray>::start([from = driver, fixed = std::move(fixed), order,
                                   operation = std::move(operation)](const FutureState& task) {
      return read_fixed(*from, fixed, order, &task);
    });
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

WriteFutures Array::write(const NdArray& source) const {
  try {
    const std::shared_ptr<void> operation = begin_operation();
    const IndexTransform fixed = transform_to_write(*this, source.dtype);
    // A transaction makes its own copy.
    const bool copies = source.dtype != dtype() ||
                        (!operation && source.count() <= eagerly_copied_bytes / source.dtype.size);
    NdArray data = broadcast(copies ? source.copy_as(dtype()) : source, fixed.domain);
    const Future<Done> ready = Future<Done>::run([] { return Done(); });
    if (is_empty(fixed.domain)) return {ready, ready};
    if (!copies && !operation) data.loan = std::make_shared<Loan>(data);
    const Future<Done> commit = driver->write(fixed, data);
    track_write(commit.state());
    if (copies) return {ready, commit};
    return {data.loan ? when_given_back(data.loan, commit) : commit, commit};
  } catch (...) {
    return failed_write();
  }
}

WriteFutures Array::write(const Array& source) const {
  try {
    const Array target = with(transform_to_write(*this, source.dtype()));
    const IndexTransform from = source.transform_to_read();
    const Array aligned = source.with(compose(from, align_domains(from.domain, target.domain())));
    const std::array operations{begin_operation(), source.begin_operation()};
    const auto commit = Future<Done>::start([aligned, target, operations](const FutureState& task) {
      try {
        if (!is_empty(target.domain())) copy_array(aligned, target, task);
      } catch (...) {
        // Part of it may be held.
        if (operations[0]) target.driver->transaction()->fail(capture_error());
        throw;
      }
      return Done();
    });
    track_write(commit.state());
    return {commit, commit};
  } catch (...) {
    return failed_write();
  }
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

StorageQuery Array::query_storage(StorageQuery asked) const {
  const IndexTransform fixed = transform_to_read();
  return is_empty(fixed.domain) ? asked : driver->query_storage(fixed, asked);
}

}  // namespace einkorn::arrays
