// What the two versions of Zarr share in their groups: the copies that those keep of all the
// metadata below them.
//
// xarray believes a copy over an array's own metadata. So each change goes up the folders while
// they are groups that may be read, and makes their copies true.
#pragma once

#include "einkorn/array/core/format.h"

namespace einkorn::arrays {

class ZarrFormat : public ArrayFormat {
 public:
  std::string_view shape_member() const override { return "shape"; }
  bool holds_array(const Json& /*document*/, const Json& /*spec*/) const override { return true; }

  // Where the store has no listings, these come from the nearest copy.
  std::vector<std::string> members(const KvStore& group) const override;
  void consolidate(const KvStore& group) const override;
  void update_copies(const KvStore& node, Reach reach) const override;
  std::vector<std::string> find_stale_copies(const KvStore& node) const override;
};

}  // namespace einkorn::arrays
