#include "agent/runtime/docker/api.h"

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace agent;

TEST(DockerApi, SpeaksAVersionThatTheEngineKnows) {
  EXPECT_EQ(must(choose_api_version("1.41", "1.12")), 41);  // Docker 20.10
  EXPECT_EQ(must(choose_api_version("1.52", "1.44")), 44);  // Docker 29.0
  EXPECT_EQ(must(choose_api_version("1.60", "1.50")), 50);
  EXPECT_THAT(error_of(choose_api_version("1.39", "1.12")), HasSubstr("upgrade Docker"));
}

}  // namespace
}  // namespace sparkd::test
