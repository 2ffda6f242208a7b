#include "einkorn/pipeline/execution/width_tuner.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace einkorn {
namespace {

constexpr double shortest_window = 0.008;
// Below this share of one core the threads are mostly asleep, so more can only help.
constexpr double asleep = 0.3;

}  // namespace

WidthTuner::WidthTuner(int narrowest, int widest, int first, int cores)
    : narrowest_(narrowest), widest_(widest), cores_(cores), width_(first) {}

void WidthTuner::count_time(double now, int threads) {
  if (threads > 0) {
    window_.elapsed += now - last_time_;
    window_.thread_time += (now - last_time_) * threads;
  }
  last_time_ = now;
}

void WidthTuner::count_work(std::uint64_t trial, double records, double wall, double cpu) {
  if (trial != trial_ || narrowest_ == widest_) return;
  window_.records += records;
  window_.wall += wall;
  window_.cpu += cpu;
  // The first width is only a guess, so it gets a shorter hearing.
  const double long_enough = trial_ == 0 ? shortest_window / 4 : shortest_window;
  if (++window_.samples < std::max(width_, 3) || window_.elapsed < long_enough || window_.wall <= 0)
    return;
  // By Little's law, which work that is still under way does not distort.
  const double threads = window_.thread_time / window_.elapsed;
  const Window window = window_;
  window_ = {};
  decide(threads * window.records / window.wall, threads * window.cpu / window.wall);
}

void WidthTuner::decide(double rate, double cores_used) {
  if (settled_width_ != 0) return judge_trial(rate);
  if (cores_used < asleep) return set_width(widest_);
  if (windows_to_rest_ > 0) {
    --windows_to_rest_;
    return;
  }
  const int candidate = next_candidate(cores_used);
  if (candidate == width_) return;
  settled_width_ = width_;
  settled_rate_ = rate;
  set_width(candidate);
}

void WidthTuner::judge_trial(double rate) {
  // Fewer threads win a tie, since they leave more of the machine to the training job.
  const bool wins = rate > settled_rate_ * (width_ < settled_width_ ? 0.95 : 1.15);
  if (wins) {
    losses_ = 0;
    candidate_turn_ = width_ < settled_width_ ? 0 : 1;
  } else {
    windows_to_rest_ = (1 << std::min(++losses_, 4) * 2) / 2;
    set_width(settled_width_);
  }
  settled_width_ = 0;
}

int WidthTuner::next_candidate(double cores_used) {
  const bool has_spare_cores = cores_used < 0.85 * cores_;
  const std::array candidates{static_cast<int>(std::ceil(cores_used - 0.4)),
                              has_spare_cores ? 2 * width_ : width_, width_ / 2};
  for (std::size_t tried = 0; tried < candidates.size(); ++tried) {
    const auto turn = static_cast<std::size_t>(candidate_turn_);
    candidate_turn_ = (candidate_turn_ + 1) % static_cast<int>(candidates.size());
    const int candidate = std::clamp(candidates[turn], narrowest_, widest_);
    if (candidate != width_) return candidate;
  }
  return width_;
}

void WidthTuner::set_width(int width) {
  if (width == width_) return;
  width_ = width;
  ++trial_;
}

}  // namespace einkorn
