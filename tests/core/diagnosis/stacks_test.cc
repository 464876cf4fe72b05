#include "core/diagnosis/stacks.h"

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(Stacks, LeaveOutHelpersRepeatsAndTheFastStartsFrames) {
  const std::string pool = "thread\nframe /usr/lib/python3.12/concurrent/futures/thread.py:89 in _worker\n";
  const std::vector<v1::Stack> stacks = choose_stacks(
      "process python3 (pid 5)\nthread\nframe /usr/lib/python3.12/multiprocessing/resource_tracker.py:9 in main\n"
      "process VLLM::Worker (pid 4)\nthread\nframe /opt/lib/python3.12/site-packages/torch/d.py:2 in all_reduce\n"
      "frame /sparkd/fast-start/sparkd_children.py:1 in become_child\n" +
      pool + pool + "process vllm (pid 2)\nthread\nframe /sparkd/fast-start/sparkd_process.py:7 in receive\n" +
      "process cut (pid 1)\nthread\nframe /half");
  ASSERT_EQ(stacks.size(), 2U);
  EXPECT_EQ(stacks[0].process(), "VLLM::Worker (pid 4)");
  EXPECT_THAT(stacks[0].frames(), ::testing::ElementsAre("torch/d.py:2 in all_reduce"));
  EXPECT_EQ(std::pair(is_resting(stacks[0]), is_resting(stacks[1])), std::pair(false, true));
}

TEST(Stacks, KeepEveryMainThreadWhenThereAreTooMany) {
  std::string output = "process a\n";
  for (int thread = 0; thread < 100; ++thread) {
    output += "thread\n";
    for (int depth = 0; depth < 100; ++depth)
      output += fmt::format("frame t.py:{} in {}\n", thread, std::string(300, 'f'));
  }
  for (int thread = 0; thread < 100; ++thread) output += fmt::format("thread\nframe t.py:{} in f\n", thread);
  const std::vector<v1::Stack> stacks = choose_stacks(output + "process b\nthread\nframe b.py:1 in f\n");
  ASSERT_EQ(stacks.size(), 24U);
  EXPECT_EQ(stacks[1].process(), "b");
  EXPECT_LT(stacks[0].ByteSizeLong(), 5500U);
}

}  // namespace
}  // namespace sparkd::test
