#include "platform/workers.h"

#include <gmock/gmock.h>

#include "platform/result.h"

namespace sparkd::test {
namespace {

TEST(Workers, WorkThatHasFinishedIsNeverTakenForCancelled) {
  platform::Workers workers;
  std::vector<std::stop_source> sources;
  sources.reserve(200);
  while (sources.size() < 200) sources.push_back(workers.start([](const std::stop_token& /*stop*/) {}));
  EXPECT_EQ(std::ranges::count_if(sources, &std::stop_source::stop_requested), 0);
}

TEST(Workers, AnExceptionBecomesAnError) {
  const Result<> done = catching([]() -> Result<> { throw std::length_error("too long"); });
  EXPECT_THAT(done.error().cause, ::testing::HasSubstr("too long"));
}

}  // namespace
}  // namespace sparkd::test
