#include "agent/host/memory_speed.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <string>
#include <thread>
#include <vector>

#include "core/text/sizes.h"

namespace sparkd::agent {

// The best of a few passes counts, since other work can only slow one down.
double measure_memory_speed() {
  constexpr int kPasses = 4;
  const std::string memory(512 * core::kMiB, 'a');
  const size_t cores = std::max(1U, std::thread::hardware_concurrency());
  const size_t share = memory.size() / cores;
  double best = 0;
  for (int pass = 0; pass < kPasses; ++pass) {
    std::atomic<size_t> read = 0;
    const auto began = std::chrono::steady_clock::now();
    std::vector<std::jthread> readers;
    readers.reserve(cores);
    for (size_t core = 0; core < cores; ++core)
      readers.emplace_back([&, part = std::string_view(memory).substr(core * share, share)] {
        read += std::min(part.find('b'), part.size());
      });
    readers.clear();
    best = std::max(best, static_cast<double>(read) /
                              std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
  }
  return best;
}

}  // namespace sparkd::agent
