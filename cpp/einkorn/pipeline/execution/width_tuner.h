// Chooses how many threads run a segment that may block or hold the interpreter's lock.
//
// Work that sleeps wants every thread it may have. Work that holds the lock wants one, since
// threads that trade the lock slow each other down. Work that lets go of it wants one for each
// core. Which kind it is only shows by running, so the tuner tries other widths now and then, less
// often the longer they lose, and keeps what is faster.
#pragma once

#include <cstdint>

namespace einkorn {

// Not thread-safe. Times are in seconds.
class WidthTuner {
 public:
  WidthTuner(int narrowest, int widest, int first, int cores);
  // Begins at what an earlier tuner settled on for the same work.
  void resume_at(int width);
  // 0 until a trial has been judged.
  int proven_width() const { return proven_width_; }

  int width() const { return width_; }
  // Rises at each change of the width. Measuring waits for work that began after the change.
  std::uint64_t trial() const { return trial_; }

  // Call it before each change in the number of threads at work.
  void count_time(double now, int threads);
  // `slept` is time off a core that was not, as far as is known, a wait for one.
  void count_work(std::uint64_t trial, double records, double cpu, double slept);

 private:
  struct Window {
    double elapsed = 0;  // With at least one thread at work.
    double records = 0;
    double cpu = 0;
    double slept = 0;
    int samples = 0;
  };

  void decide(double rate, double cores_used, bool sleeps);
  void judge_trial(double rate, double cores_used);
  int next_candidate(double cores_used);
  void set_width(int width);

  int narrowest_;
  int widest_;
  int cores_;
  int width_;
  std::uint64_t trial_ = 0;
  double last_time_ = 0;
  Window window_;
  int samples_to_skip_ = 0;

  int settled_width_ = 0;  // While another is on trial.
  double settled_rate_ = 0;
  double settled_cores_ = 0;
  int proven_width_ = 0;
  int candidate_turn_ = 0;
  int losses_ = 0;
  int windows_to_rest_ = 0;
};

}  // namespace einkorn
