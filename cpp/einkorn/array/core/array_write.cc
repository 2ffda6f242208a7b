// Array::write: a write's place in the order of changes, and the memory that it takes its elements
// from.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "einkorn/array/core/array.h"
#include "einkorn/array/core/array_copy.h"
#include "einkorn/array/core/memory_array.h"
#include "einkorn/base/tracked_writes.h"

namespace einkorn::arrays {
namespace {

// Of the copies that all waiting writes hold together, and of one. For a larger source, the copy
// would take longer than the caller gains.
constexpr double copied_sources_bytes = 256 << 20;
constexpr double largest_copied_source = 64 << 20;
// What a waiting write holds besides its elements.
constexpr double waiting_write_bytes = 1024;

// The right to copy a source, until the write is done.
class CopyAllowance {
 public:
  // Null if there is no room.
  static std::shared_ptr<CopyAllowance> ask(std::span<const Index> shape, const DataType& dtype) {
    auto bytes = static_cast<double>(dtype.size);
    for (const Index size : shape) bytes *= static_cast<double>(size);
    if (bytes > largest_copied_source) return nullptr;
    auto allowance = std::make_shared<CopyAllowance>(bytes + waiting_write_bytes);
    return allowance->used_ <= copied_sources_bytes ? allowance : nullptr;
  }

  explicit CopyAllowance(double bytes) : used_(in_use.get()), bytes_(bytes) { used_ += bytes_; }
  CopyAllowance(const CopyAllowance&) = delete;
  CopyAllowance& operator=(const CopyAllowance&) = delete;
  ~CopyAllowance() { used_ -= bytes_; }

 private:
  static inline PerProcess<std::atomic<double>> in_use;
  std::atomic<double>& used_;
  double bytes_;
};

// A write that has begun, and what it does with the caller's memory.
struct BegunWrite {
  Future<Done> commit;
  bool reads_callers_memory = false;
};

bool has_part(const std::vector<Part>& parts, Part::Kind kind) {
  return std::ranges::count(parts, kind, &Part::kind) > 0;
}

bool is_in_memory(const std::vector<Part>& parts) {
  return std::ranges::count(parts, Part::Kind::memory, &Part::kind) == std::ssize(parts);
}

std::vector<Claim> claims_of(const std::vector<Part>& parts, bool only_reads = false) {
  std::vector<Claim> claims;
  claims.reserve(parts.size());
  for (const Part& part : parts) claims.push_back({part.driver, part.box, only_reads});
  return claims;
}

void check_writable(const Array& array, const DataType& from) {
  if (!array.writable) throw InvalidArgumentError("the array was not opened for writing");
  if (!is_safe_conversion(from, array.dtype())) {
    throw InvalidArgumentError(fmt::format("writing {} to an array of {} needs an explicit astype",
                                           from.name, array.dtype().name));
  }
}

// The bounds are looked at only now, since a resize may have been ahead of it.
Future<Done> write_now(const Array& target, const NdArray& source) {
  const IndexTransform fixed = target.finite_transform();
  const IndexTransform alignment = align_domains(domain_of_shape(source.shape), fixed.domain);
  if (is_empty(fixed.domain)) return Future<Done>::run([] { return Done(); });
  Indices strides(fixed.rank());
  for (std::size_t i = 0; i < source.shape.size(); ++i) {
    if (const auto dim = alignment.outputs[i].dim) strides[*dim] = source.strides[i];
  }
  return target.driver->write(fixed, source.view(0, shape_of(fixed.domain), std::move(strides)));
}

Done copy_now(const Array& source, const Array& target, const CopyOptions& options,
              const FutureState& task) {
  const Array to = target.with(target.finite_transform());
  const IndexTransform from = source.transform_to_read();
  const Array aligned = source.with(compose(from, align_domains(from.domain, to.domain())));
  try {
    CopySteps steps(options, task);
    if (!is_empty(to.domain())) copy_array(aligned, to, steps);
  } catch (...) {
    // Part of it may be held.
    if (const TransactionPtr held = target.driver->transaction()) held->fail(capture_error());
    throw;
  }
  return {};
}

BegunWrite begin_write(const Array& target, NdArray source, SourceUse use) {
  std::shared_ptr<void> operation = target.begin_operation();
  check_writable(target, source.dtype);
  const std::vector<Part> parts = target.parts();
  OrderedChange change(claims_of(parts), OrderedChange::Kind::queued_write);
  // Memory and transactions take the elements before their write returns.
  const bool is_at_once = change.may_begin() && (operation || is_in_memory(parts));
  const bool needs_copy = use == SourceUse::may_change && !is_at_once;
  const NdArray elements = source.distinct();
  auto allowance = needs_copy ? CopyAllowance::ask(elements.shape, target.dtype()) : nullptr;
  if (allowance || source.dtype != target.dtype()) {
    source = elements.copy_as(target.dtype()).broadcast_like(source);
  }
  const Future<Done> commit = std::move(change).begin(
      [target, source = std::move(source), operation = std::move(operation)] {
        return write_now(target, source);
      });
  const bool is_lent = needs_copy && !allowance;
  if (allowance) commit.state()->when_done([held = std::move(allowance)]() mutable { held = {}; });
  return {commit, is_lent};
}

BegunWrite begin_write(const Array& target, Array source, SourceUse use,
                       const CopyOptions& options) {
  const std::array operations{target.begin_operation(), source.begin_operation()};
  check_writable(target, source.dtype());
  const std::vector<Part> written = target.parts();
  const std::vector<Part> read = source.parts();
  // A user's function may itself write to an array that is read here, and would wait for ever.
  const bool calls_user =
      has_part(read, Part::Kind::functions) || has_part(written, Part::Kind::functions);
  std::vector<Claim> claims = claims_of(written);
  for (Claim& claim : claims_of(read, true)) {
    if (!calls_user || std::ranges::count(written, claim.handle, &Part::driver) > 0) {
      claims.push_back(std::move(claim));
    }
  }
  bool is_lent = use == SourceUse::may_change && has_part(read, Part::Kind::memory);
  std::shared_ptr<CopyAllowance> allowance;
  if (is_lent && is_in_memory(read) && OrderedChange::could_begin(claims_of(read, true))) {
    const IndexDomain domain = source.transform_to_read().domain;
    allowance = CopyAllowance::ask(shape_of(domain), source.dtype());
    if (allowance) {
      IndexTransform onto{domain, {}};
      for (std::size_t i = 0; i < domain.size(); ++i) {
        onto.outputs.push_back(OutputMap::of_dim(i, -domain[i].bounds.min));
      }
      source = array_in_memory(source.read_now(), false).with(std::move(onto));
      claims.resize(written.size());
      is_lent = false;
    }
  }
  return {Future<Done>(OrderedChange(claims).start(
              [source, target, options, operations, allowance](const FutureState& task) {
                return std::any(copy_now(source, target, options, task));
              })),
          is_lent};
}

template <typename... Arguments>
Future<Done> write_and_track(const Array& target, const Arguments&... arguments) {
  BegunWrite write;
  try {
    write = begin_write(target, arguments...);
  } catch (...) {
    write.commit.state()->set_error(capture_error());
  }
  FutureState& commit = *write.commit.state();
  try {
    const TransactionPtr transaction = target.driver->transaction();
    // One that has been aborted refuses the write, and that must be seen.
    const bool is_held = transaction && transaction->is_open();
    track_write(write.commit.state(), is_held ? transaction->future().state() : nullptr);
    if (write.reads_callers_memory) commit.wait();
  } catch (...) {
    commit.cancel();
    throw;
  }
  return write.commit;
}

}  // namespace

Future<Done> Array::write(const NdArray& source, SourceUse use) const {
  return write_and_track(*this, source, use);
}

Future<Done> Array::write(const Array& source, SourceUse use, const CopyOptions& options) const {
  return write_and_track(*this, source, use, options);
}

}  // namespace einkorn::arrays
