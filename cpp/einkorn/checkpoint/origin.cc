#include "einkorn/checkpoint/origin.h"

#include "einkorn/store/waiting.h"

namespace einkorn::checkpoint {

void Origin::read(
    const std::vector<Region>& regions,
    const std::function<void(std::size_t, const std::vector<arrays::NdArray>&)>& use) const {
  for (std::size_t next = 0; next < regions.size();) {
    throw_if_cancelled();
    const std::size_t first = next;
    std::vector<Region> some;
    for (Index bytes = 0; next < regions.size(); ++next) {
      const Region& region = regions[next];
      const bool is_new_array = !some.empty() && some.back().array != region.array;
      // A large chunk begins a turn, so that it is not split between two.
      if (is_new_array && bytes_at_once(region.array) > memory_bytes / 2) break;
      bytes += bytes_of(box_shape(region.box), reader->leaves().arrays[region.array].dtype.size);
      if (!some.empty() && bytes > bytes_at_once(region.array)) break;
      some.push_back(region);
    }
    use(first, reader->read_regions(some));
  }
}

}  // namespace einkorn::checkpoint
