#include "einkorn/pipeline/execution/width_tuner.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <functional>
#include <map>

namespace einkorn {
namespace {

// The wall and CPU seconds of one record, when this many threads are at work.
struct Cost {
  double wall;
  double cpu;
  bool sleeps = true;
};
using CostModel = std::function<Cost(int width)>;

constexpr int model_cores = 4;

// Runs the tuner for ten simulated seconds, and returns the width that had nine tenths of them.
int usual_width(WidthTuner& tuner, double& now, const CostModel& model) {
  std::map<int, double> seconds;
  for (const double end = now + 10; now < end;) {
    const int width = tuner.width();
    const Cost cost = model(width);
    now += cost.wall / width;
    seconds[width] += cost.wall / width;
    tuner.count_time(now, width);
    tuner.count_work(tuner.trial(), 1, cost.cpu, cost.sleeps ? cost.wall - cost.cpu : 0);
  }
  const auto usual =
      std::ranges::find_if(seconds, [](const auto& entry) { return entry.second > 9; });
  return usual == seconds.end() ? 0 : usual->first;
}

Cost sleeping(int /*width*/) { return {5e-3, 2e-5}; }
Cost holding_the_lock(int width) {
  return {1e-3 * width * (width > 1 ? 1.3 : 1), 1e-3 * (width > 1 ? 1.3 : 1)};
}
Cost computing(int width) {
  return {1e-3 * std::max(1.0, static_cast<double>(width) / model_cores), 1e-3};
}

TEST_CASE("the tuner finds each kind of work's width, and follows a change") {
  WidthTuner tuner(1, 16, 16, model_cores);
  double now = 0;
  CHECK(usual_width(tuner, now, holding_the_lock) == 1);
  CHECK(usual_width(tuner, now, sleeping) == 16);
  CHECK(usual_width(tuner, now, computing) == model_cores);
}

TEST_CASE("native work that never sleeps keeps a thread a core, also on a crowded machine") {
  WidthTuner tuner(model_cores, 16, model_cores, model_cores);
  double now = 0;
  const auto crowded = [](int /*width*/) { return Cost{2e-2, 1e-3, false}; };
  CHECK(usual_width(tuner, now, crowded) == model_cores);
  CHECK(usual_width(tuner, now, sleeping) == 16);
  CHECK(usual_width(tuner, now, crowded) == model_cores);
}

}  // namespace
}  // namespace einkorn
