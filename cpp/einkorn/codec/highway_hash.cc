// The portable path in Debian's library breaks the aliasing rules, and gives wrong hashes. It is
// compiled again here, and the build gives this file -fno-strict-aliasing.
#include "einkorn/codec/highway_hash.h"

// Otherwise the header has only the best that the compiler may assume, which on arm64 is NEON.
#define HH_TARGET_NAME Portable
#include <highwayhash/c_bindings.h>
#include <highwayhash/highwayhash.h>

namespace einkorn {

std::uint64_t portable_highway_hash(const HighwayKey& key, std::string_view bytes) {
  alignas(32) const highwayhash::HHKey lanes = {key[0], key[1], key[2], key[3]};
  highwayhash::HHStateT<HH_TARGET_Portable> state(lanes);
  highwayhash::HHResult64 result = 0;
  highwayhash::HighwayHashT(&state, bytes.data(), bytes.size(), &result);
  return result;
}

std::uint64_t highway_hash(const HighwayKey& key, std::string_view bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2")) {
    alignas(32) const highwayhash::HHKey lanes = {key[0], key[1], key[2], key[3]};
    return HighwayHash64(lanes, bytes.data(), bytes.size());
  }
#endif
  return portable_highway_hash(key, bytes);
}

}  // namespace einkorn
