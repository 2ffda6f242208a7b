#include "einkorn/pipeline/execution/width_tuner.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace einkorn {
namespace {

constexpr double shortest_window = 0.024;
// Below this share of one core the threads are mostly asleep, so more can only help.
constexpr double asleep = 0.3;

}  // namespace

WidthTuner::WidthTuner(int narrowest, int widest, int first, int cores)
    : narrowest_(narrowest), widest_(widest), cores_(cores), width_(first) {}

void WidthTuner::resume_at(int width) {
  set_width(std::clamp(width, narrowest_, widest_));
  losses_ = 2;
  windows_to_rest_ = 16;
}

void WidthTuner::count_time(double now, int threads) {
  if (threads > 0) window_.elapsed += now - last_time_;
  last_time_ = now;
}

void WidthTuner::count_work(std::uint64_t trial, double records, double cpu, double slept) {
  if (narrowest_ == widest_) return;
  if (samples_to_skip_ > 0) {
    if (trial == trial_ && records > 0) --samples_to_skip_;
    window_ = {};
    return;
  }
  window_.records += records;
  window_.cpu += cpu;
  window_.slept += slept;
  if (records > 0) ++window_.samples;
  // The first width is only a guess, so it gets a shorter hearing.
  const bool is_guess = trial_ == 0 && losses_ == 0;
  if (window_.samples < (is_guess ? width_ : std::max(2 * width_, 6)) ||
      window_.elapsed < (is_guess ? shortest_window / 8 : shortest_window)) {
    return;
  }
  const Window window = std::exchange(window_, {});
  decide(window.records / window.elapsed, window.cpu / window.elapsed,
         window.slept > window.cpu / 8);
}

void WidthTuner::decide(double rate, double cores_used, bool sleeps) {
  if (settled_width_ != 0) return judge_trial(rate, cores_used);
  // Threads that only wait for a core gain nothing from more threads, whatever a trial seems to
  // say.
  if (!sleeps && narrowest_ >= cores_) {
    proven_width_ = narrowest_;
    return set_width(narrowest_);
  }
  if (cores_used < asleep) return set_width(widest_);
  if (windows_to_rest_ > 0) {
    --windows_to_rest_;
    return;
  }
  const int candidate = next_candidate(cores_used);
  if (candidate == width_) return;
  settled_width_ = width_;
  settled_rate_ = rate;
  settled_cores_ = cores_used;
  set_width(candidate);
}

void WidthTuner::judge_trial(double rate, double cores_used) {
  // More threads must do more work and also keep more cores busy, since the rate alone is noisy.
  // Fewer win a tie, which leaves more of the machine to the training job.
  const double gain = std::min(rate / settled_rate_, cores_used / settled_cores_);
  const double kept = std::max(rate / settled_rate_, cores_used / settled_cores_);
  const bool wins = width_ > settled_width_ ? gain > 1.15 : kept > 0.87;
  if (wins) {
    losses_ = 0;
    candidate_turn_ = width_ < settled_width_ ? 0 : 1;
  } else {
    windows_to_rest_ = (1 << std::min(++losses_, 4) * 2) / 2;
    set_width(settled_width_);
  }
  settled_width_ = 0;
  proven_width_ = width_;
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
  samples_to_skip_ = width;
}

}  // namespace einkorn
