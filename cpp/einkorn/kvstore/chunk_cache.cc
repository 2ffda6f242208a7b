#include "einkorn/kvstore/chunk_cache.h"

#include <chrono>

namespace einkorn::arrays {
namespace {

std::shared_ptr<void> make_cache_pool(const Json& options, const std::string& name) {
  require_known_members(options, name, {"total_bytes_limit"});
  const Index limit = integer_member(options, "total_bytes_limit", 0, 0, INT64_MAX);
  return limit > 0 ? std::make_shared<ChunkCache>(limit) : nullptr;
}

const ResourceRegistration cache_pool_resource({"cache_pool", make_cache_pool});

}  // namespace

double current_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::shared_ptr<ChunkCache> cache_of(const Context& context) {
  return context.shared<ChunkCache>("cache_pool");
}

}  // namespace einkorn::arrays
