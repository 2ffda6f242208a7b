#include "einkorn/array/core/array_copy.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "einkorn/array/data/selection.h"
#include "einkorn/store/posix/folder.h"

namespace einkorn::arrays {
namespace {

// A copy between arrays holds two parts of about this size: one being read, one being written.
constexpr double copy_part_bytes = 128 << 20;

// The same for any two parts that may have the same elements.
std::string place_of(const Part& part) {
  if (part.kind == Part::Kind::memory) return "";
  const std::optional<KvStore> stored = part.driver->kvstore();
  if (!stored) return fmt::format("{}", static_cast<const void*>(part.driver));
  const KvStore& folder = *stored;
  if (folder.store->is_local()) return canonical_folder(folder.path).value_or(folder.path);
  // One bucket may be reached with different settings.
  return folder.store->is_remote() ? folder.describe("") : folder.cache_url("");
}

}  // namespace

bool may_overlap(const Array& source, const Array& target) {
  std::multimap<std::string, Part> written;
  for (const Part& part : target.parts()) written.emplace(place_of(part), part);
  for (const Part& read : source.parts()) {
    for (auto [next, end] = written.equal_range(place_of(read)); next != end; ++next) {
      // Two arrays may show the same memory at different coordinates.
      if (read.kind == Part::Kind::memory && read.driver != next->second.driver) return true;
      if (boxes_meet(read.box, next->second.box)) return true;
    }
  }
  return false;
}

Indices choose_copy_part(const ChunkLayout& target, const ChunkLayout& source,
                         const IndexDomain& domain, std::size_t element_size, double budget) {
  const std::size_t rank = domain.size();
  const auto size_in = [](const ChunkGrid& grid, std::size_t dim) {
    return dim < grid.shape.size() ? grid.shape[dim].value.value_or(1) : 1;
  };
  Indices part(rank);
  for (std::size_t i = 0; i < rank; ++i) part[i] = size_in(target.write_chunk, i);
  const auto bytes = [&] {
    auto product = static_cast<double>(element_size);
    for (std::size_t i = 0; i < rank; ++i) {
      product *= static_cast<double>(std::min(part[i], domain[i].bounds.size()));
    }
    return product;
  };
  while (2 * bytes() <= budget) {
    std::optional<std::size_t> best;
    double most_wanted = 0;
    for (std::size_t i = 0; i < rank; ++i) {
      const Index extent = domain[i].bounds.size();
      const double wanted = static_cast<double>(std::min(size_in(source.read_chunk, i), extent)) /
                            static_cast<double>(part[i]);
      // Once the source's chunks are spanned, long rows are best.
      if (part[i] < extent && std::max(wanted, 1.0) >= most_wanted) {
        best = i;
        most_wanted = std::max(wanted, 1.0);
      }
    }
    if (!best) break;
    part[*best] *= 2;
  }
  return part;
}

void copy_array(const Array& source, const Array& target, const FutureState& task) {
  const IndexDomain& domain = target.domain();
  const ChunkLayout layout = target.schema().layout;
  Indices part =
      choose_copy_part(layout, source.schema().layout, domain,
                       std::max(source.dtype().size, target.dtype().size), copy_part_bytes);
  Indices origin = origin_of(domain);
  for (std::size_t i = 0; i < domain.size(); ++i) {
    if (part[i] < domain[i].bounds.size() && i < layout.grid_origin.size()) {
      origin[i] = layout.grid_origin[i].value.value_or(origin[i]);
    }
  }
  // A part that is written first could be part of what is still to be read.
  if (may_overlap(source, target)) {
    origin = origin_of(domain);
    part = shape_of(domain);
  }
  const Selection whole(IndexTransform::identity(domain), Indices(domain.size()));
  const Partition parts(whole, origin, part);
  Future<Done> previous = Future<Done>::run([] { return Done(); });
  Indices cell;
  try {
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const IndexTransform box =
          IndexTransform::identity(domain_of_box(parts.piece(i, cell).bounds()));
      NdArray data = source[box].read_now(Order::c, &task);
      if (data.dtype != target.dtype()) data = data.copy_as(target.dtype());
      previous.get();
      check_cancelled(&task);
      previous = target.driver->write(target[box].transform, data);
    }
  } catch (...) {
    previous.state()->wait();
    throw;
  }
  previous.get();
}

}  // namespace einkorn::arrays
