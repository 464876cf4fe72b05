#include "agent/guard/guard.h"

#include <sys/wait.h>

#include <csignal>
#include <cstdlib>

#include "platform/process.h"
#include "tests/support/folders.h"
#include "tests/support/results.h"

namespace {
thread_local size_t allocations = 0;
}

[[gnu::noinline]] void* operator new(size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
  std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}

namespace sparkd::test {
namespace {

using namespace agent;
using namespace std::chrono_literals;

TEST(Guard, KillsJobsFirstThenTheNewestAndAllocatesNothing) {
  const TempFolder root;
  const SharedTable table = must(SharedTable::open(root.path() / "table", true));
  must(platform::make_folder(root.path() / "proc"));
  for (size_t slot = 0; slot < 3; ++slot) {
    GuardSlot& entry = table->slots[slot];
    entry.root = must(platform::spawn({"/bin/sleep", {"sleep", "60"}}));
    entry.start_ticks = platform::process_info(entry.root)->start_ticks;
    entry.floor = core::kGiB;
    entry.contained = true;
    entry.job = slot == 0;
    platform::pause({}, 20ms);  // Start times are in hundredths of a second.
  }
  Guard guard(*table, root.path());
  const auto step_at = [&](int mebibytes) {
    must(platform::write_file(root.path() / "proc/meminfo", fmt::format("MemAvailable:  {} kB\n", mebibytes * 1024)));
    ASSERT_TRUE(guard.refresh());
    const size_t before = allocations;
    guard.step();
    EXPECT_EQ(allocations, before);
  };
  step_at(2000);
  EXPECT_EQ(table->kills, 0U);
  int mebibytes = 1000;
  for (const size_t victim : {0, 2, 1}) {
    step_at(mebibytes -= 200);
    int status = 0;
    ::waitpid(table->slots[victim].root, &status, 0);
    EXPECT_EQ(WTERMSIG(status), SIGKILL);
  }
  EXPECT_EQ(table->kills, 3U);
  EXPECT_EQ(table->warnings, 1U);
  EXPECT_GT(allocations, 0U);
  EXPECT_FALSE(guard.refresh());
}

}  // namespace
}  // namespace sparkd::test
