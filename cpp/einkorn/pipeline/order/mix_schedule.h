// Which dataset each position of a mix comes from. No randomness is involved: every prefix holds
// the datasets in the proportions of their weights, as nearly as it can.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "einkorn/pipeline/order/index.h"

namespace einkorn {

struct Selection {
  std::size_t dataset;
  Index index;
};

class MixSchedule {
 public:
  // No weights means equal shares.
  MixSchedule(std::size_t datasets, std::span<const double> weights);

  Selection at(Index position) const;
  // How many elements each dataset gives before the position.
  std::vector<Index> counts_before(Index position) const;
  // How long the mix is before one of the datasets runs out.
  std::int64_t size(std::span<const std::int64_t> sizes) const;
  double share_of(std::size_t dataset) const {
    return static_cast<double>(shares_[dataset]) / static_cast<double>(total_);
  }
  std::string text() const;

 private:
  std::vector<std::int64_t> shares_;
  std::int64_t total_ = 0;
};

}  // namespace einkorn
