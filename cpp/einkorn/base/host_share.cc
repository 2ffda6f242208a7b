#include "einkorn/base/host_share.h"

#include <sched.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <limits>
#include <string>
#include <thread>
#include <vector>

#include "einkorn/base/fork.h"
#include "einkorn/base/threads.h"

namespace einkorn {
namespace {

// The folders of this process's cgroup and those above it, in version 2.
std::vector<std::string> cgroup_folders() {
  std::vector<std::string> folders;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::string path = line.substr(3) + "/"; !path.empty();) {
      path.resize(path.rfind('/'));
      folders.push_back("/sys/fs/cgroup" + path);
    }
  }
  return folders;
}

constexpr double no_limit = std::numeric_limits<double>::infinity();

double memory_limit_in(const std::string& path) {
  double bytes = 0;
  return std::ifstream(path) >> bytes ? bytes : no_limit;
}

// In cores.
double cpu_quota(std::istream& quotas, std::istream& periods) {
  double quota = 0;
  double period = 0;
  const bool is_set = quotas >> quota && periods >> period && quota > 0 && period > 0;
  return is_set ? quota / period : no_limit;
}

// The count that the variable begins with, or 0.
int count_in_variable(const char* name) {
  int count = 0;
  if (const char* text = std::getenv(name)) std::from_chars(text, text + std::strlen(text), count);
  return std::max(count, 0);
}

int ranks_on_host() {
  for (const char* name : {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                           "MV2_COMM_WORLD_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE"}) {
    if (const int ranks = count_in_variable(name); ranks > 0) return ranks;
  }
  return 1;
}

struct FoundShare : HostShare {
  FoundShare() {
    std::ifstream v1_quota("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
    std::ifstream v1_period("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
    double host_cores =
        std::min<double>(std::thread::hardware_concurrency(), cpu_quota(v1_quota, v1_period));
    double host_memory = std::min(static_cast<double>(physical_memory()),
                                  memory_limit_in("/sys/fs/cgroup/memory/memory.limit_in_bytes"));
    for (const std::string& folder : cgroup_folders()) {
      std::ifstream v2(folder + "/cpu.max");
      host_cores = std::min(host_cores, cpu_quota(v2, v2));
      host_memory = std::min(host_memory, memory_limit_in(folder + "/memory.max"));
    }
    const int ranks = ranks_on_host();
    memory = static_cast<std::int64_t>(host_memory) / ranks;
    cores = std::max(1, static_cast<int>(std::ceil(host_cores / ranks)));
#ifdef __linux__
    // A launcher that pins its ranks has divided the cores already, so the mask is not divided.
    cpu_set_t mask;
    if (sched_getaffinity(0, sizeof mask, &mask) == 0) cores = std::min(cores, CPU_COUNT(&mask));
#endif
    constexpr int most_cores = 4096;
    if (const int given = count_in_variable("EINKORN_CORES"); given > 0)
      cores = std::min(given, most_cores);
  }
};

}  // namespace

std::size_t HostShare::read_ahead_bytes() const {
  constexpr std::int64_t least = 256 << 20;
  constexpr std::int64_t for_each_core = 32 << 20;
  return static_cast<std::size_t>(std::max(least, std::min(cores * for_each_core, memory / 8)));
}

const HostShare& host_share() {
  static PerProcess<FoundShare> share;
  return share.get();
}

}  // namespace einkorn
