#include "core/diagnosis/stacks.h"

#include <set>

#include <fmt/core.h>
#include <re2/re2.h>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

constexpr const char* kMainThread = "main thread";

bool is_helper(const v1::Stack& main) {
  static const RE2 own(R"(/sparkd_\w+\.py:)");
  static const RE2 known(R"(resource_tracker\.py|sparkd_(parking|handover)\.py|_inductor/compile_worker/|)"
                         R"(ray/(dashboard|autoscaler|scripts|util/client|_private/(log_monitor|runtime_env)))");
  return main.process().starts_with("ray::IDLE") ||
         (!main.frames().empty() && RE2::PartialMatch(main.frames(0), own)) ||
         std::ranges::any_of(main.frames(), [](const std::string& it) { return RE2::PartialMatch(it, known); });
}

// Keeps the innermost frames, with each path from its package on. Those that only start or import it say nothing.
void shorten(v1::Stack& stack) {
  constexpr size_t kMaxFrames = 24;
  constexpr size_t kMaxFrameBytes = 200;
  static const RE2 library(R"(^.*/((site|dist)-packages|lib/python3\.\d+)/)");
  static const RE2 launcher(R"(/sparkd_\w+\.py:|^<frozen (runpy|importlib))");
  Strings frames;
  for (std::string frame : stack.frames()) {
    if (frames.size() == kMaxFrames || RE2::PartialMatch(frame, launcher)) continue;
    RE2::Replace(&frame, library, "");
    if (frame.size() > kMaxFrameBytes) frame = "…" + printable(frame.substr(frame.size() - kMaxFrameBytes));
    frames.push_back(frame);
  }
  stack.mutable_frames()->Assign(frames.begin(), frames.end());
}

// Returns the threads of each process.
std::vector<std::vector<v1::Stack>> parse_stacks(std::string_view output) {
  std::vector<std::vector<v1::Stack>> processes;
  std::string unread;
  std::string title;
  for (const std::string& line : take_lines(unread, output)) {
    const std::string rest = printable(line.substr(line.find(' ') + 1));
    if (line.starts_with("process ")) {
      title = rest.substr(0, 100);
      processes.emplace_back();
    } else if (line == "thread" && !processes.empty()) {
      v1::Stack& stack = processes.back().emplace_back();
      stack.set_process(title);
      stack.set_thread(processes.back().size() == 1 ? kMainThread : fmt::format("thread {}", processes.back().size()));
    } else if (line.starts_with("frame ") && !processes.empty() && !processes.back().empty()) {
      processes.back().back().add_frames(rest);
    }
  }
  return processes;
}

}  // namespace

std::vector<v1::Stack> choose_stacks(std::string_view output) {
  constexpr size_t kMaxStacks = 24;
  std::vector<v1::Stack> stacks;
  for (std::vector<v1::Stack>& threads : parse_stacks(output)) {
    if (threads.empty() || is_helper(threads.front())) continue;
    std::set<Strings> seen;
    for (v1::Stack& stack : threads) {
      shorten(stack);
      if (!stack.frames().empty() && seen.emplace(stack.frames().begin(), stack.frames().end()).second)
        stacks.push_back(std::move(stack));
    }
  }
  const auto is_background = [](const v1::Stack& it) { return it.thread() != kMainThread; };
  if (stacks.size() > kMaxStacks) std::erase_if(stacks, is_resting);
  if (stacks.size() > kMaxStacks) std::ranges::stable_sort(stacks, {}, is_background);
  if (stacks.size() > kMaxStacks) stacks.resize(kMaxStacks);
  return stacks;
}

bool is_resting(const v1::Stack& stack) {
  static const RE2 waits(R"(^(threading|queue|selectors|concurrent/futures/thread|multiprocessing/\w+|zmq/sugar/\w+|)"
                         R"(asyncio/\w+|vllm/usage/usage_lib)\.py:)");
  return stack.thread() != kMainThread && !stack.frames().empty() && RE2::PartialMatch(stack.frames(0), waits);
}

}  // namespace sparkd::core
