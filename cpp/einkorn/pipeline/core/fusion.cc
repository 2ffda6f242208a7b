#include "einkorn/pipeline/core/fusion.h"

namespace einkorn {

std::vector<Fusion> fuse_chain(std::span<const OpPtr> chain) {
  std::vector<Fusion> fused;
  while (!chain.empty()) {
    const Fusion offer = chain.size() > 1 ? chain[0]->fuse(chain) : Fusion{};
    if (OpPtr joined = fused.empty() ? nullptr : chain[0]->follow(fused.back(), chain[0])) {
      fused.back() = {std::move(joined), fused.back().count + 1};
      chain = chain.subspan(1);
      continue;
    }
    fused.push_back(offer.op ? offer : Fusion{chain[0], 1});
    chain = chain.subspan(fused.back().count);
  }
  return fused;
}

}  // namespace einkorn
