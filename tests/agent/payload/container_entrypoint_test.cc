#include "agent/runtime/docker/container_request.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

// A kept container whose hash differs is made anew, and then all of its mods run again.
TEST(ContainerEntrypoint, IsTheProgramWhileTheRequestKeepsItsReleasedHash) {
  v1::RankSpec spec;
  spec.mutable_sandbox()->set_image("image");
  EXPECT_THAT(agent::container_request({"g", "a", spec, "/g"}, "n", {"/hf"}),
              AllOf(HasSubstr(R"("Entrypoint":["/sparkd/entry"])"), Not(HasSubstr("Cmd")),
                    HasSubstr("9e42836102d68ae6b76a5b5cbee991ca0cc643955ba8733df2156617bc58739e")));
}

}  // namespace
}  // namespace sparkd::test
