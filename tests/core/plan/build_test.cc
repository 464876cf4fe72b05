#include "core/plan/build.h"

#include <rapidcheck/gtest.h>

#include "core/diagnosis/build_failure.h"
#include "core/plan/images.h"
#include "core/reconcile/image_jobs.h"
#include "core/text/sizes.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

constexpr const char* kDockerfile = R"(ARG BASE="vllm-node:old" max_jobs=2
# FROM commented
from --platform=linux/arm64 \
  ${BASE} AS Builder
ARG BUILD_JOBS
RUN <<EOF
from torch import nn
EOF
FROM builder
FROM $UNKNOWN
FROM scratch
)";

TEST(Build, ReadsADockerfileHoweverItWasSaved) {
  for (const std::string& text : {std::string(kDockerfile), "\xef\xbb\xbf" + replace_all(kDockerfile, "\n", "\r\n")}) {
    const Dockerfile file = read_dockerfile(text, {});
    EXPECT_THAT(file.bases, ElementsAre("vllm-node:old"));
    EXPECT_FALSE(file.reads_git);
    EXPECT_THAT(docker_build_command("n", "it's", file, false, {"$x"}),
                HasSubstr(R"sh(docker --build-arg BUILD_JOBS="$SPARKD_BUILD_JOBS" )sh"
                          R"sh(--build-arg max_jobs="$((SPARKD_BUILD_JOBS < 2 ? SPARKD_BUILD_JOBS : 2))" '$x')sh"));
  }
  EXPECT_THAT(read_dockerfile(kDockerfile, {"BASE=other"}).bases, ElementsAre("other"));
  EXPECT_TRUE(read_dockerfile("RUN --mount=type=bind,source=.git,target=.git make", {}).reads_git);
  EXPECT_FALSE(read_dockerfile("RUN git clone https://example.com/a.git", {}).reads_git);
}

RC_GTEST_PROP(Build, AnyTextGivesOnlyNamesOfImages, (const std::string& noise)) {
  std::string text = kDockerfile;
  text.insert(*rc::gen::inRange<size_t>(0, text.size()), noise);
  for (const std::string& base : read_dockerfile(text, {noise}).bases) RC_ASSERT(check_image_name(base).has_value());
  RC_ASSERT(!has(surely_ignored(text), ""));
}

TEST(Build, LeavesOutOnlyWhatNoLaterLineTakesBack) {
  EXPECT_THAT(surely_ignored("*\n!src\n# Comment\n/src/big/\n**/*.pyc\n"), ElementsAre("src/big", "*.pyc", "**/*.pyc"));
}

TEST(Build, TheScriptNeitherCopiesNorNames) {
  EXPECT_THAT(must(script_arguments({"-c", "a", "b", "--vllm-ref", "x", "-t", "n", "--copy-parallel", "--tf5"})),
              ElementsAre("--vllm-ref", "x", "--tf5"));
  EXPECT_THAT(error_of(script_arguments({"--no-build"})), HasSubstr("not for a build"));
}

TEST(Build, CompilersFollowTheFreeMemory) {
  EXPECT_EQ(compilers_for(0), 1);
  EXPECT_EQ(compilers_for(30 * kGiB), 4);
  EXPECT_EQ(compilers_for(115 * kGiB), 16);
  EXPECT_EQ(compilers_for(1000 * kGiB), 16);
}

TEST(Build, ANodeWhoseAgentIsTooOldIsPassedOver) {
  Cluster cluster;
  for (const char* name : {"a", "b"}) {
    cluster.nodes[name].node.set_name(name);
    cluster.nodes[name].online = true;
  }
  const auto builder = [&] {
    v1::Launch launch;
    launch.mutable_job()->mutable_image()->set_name("mine");
    return place_image_job(cluster, "build-mine", {}, launch).map([&](const Strings&) {
      return launch.pinned_nodes(0);
    });
  };
  EXPECT_EQ(must(builder()), "a");
  cluster.nodes["a"].outdated = true;
  EXPECT_EQ(must(builder()), "b");
  cluster.nodes["b"].outdated = true;
  EXPECT_THAT(error_of(builder()), HasSubstr("a current agent"));
}

TEST(Build, AFailureUnderBuildKitNamesItsStepAndItsFirstError) {
  const auto explain = [](const std::string& lines) {
    return explain_build(
        split("#4 0.3 error: one that a step survived\n#5 [builder 2/3] RUN make\n" + lines +
                  "\n------\n > [builder 2/3] RUN make:\n" + lines +
                  "\n------\nDockerfile:3\n--------------------\n   3 | >>> RUN make || echo error: x\n"
                  "ERROR: failed to solve: process \"make\" did not complete successfully: exit code: 2",
              '\n'),
        {});
  };
  EXPECT_EQ(explain("1.5 a.cu(3): error: no such type\n1.6 make: *** [all] Error 1").cause,
            "the build has failed in step 2/3 (RUN make): a.cu(3): error: no such type");
  EXPECT_THAT(explain("9.1 c++: fatal error: Killed signal terminated program cc1plus").remedy, HasSubstr("lower -j"));
  EXPECT_THAT(explain("9.1 OSError: [Errno 28] No space left on device").remedy, HasSubstr("docker builder prune"));
  EXPECT_EQ(explain_build({"#1 error: survived", "#1 DONE 0.0s", "ERROR: failed to solve: it is empty"}, {}).cause,
            "the build has failed: ERROR: failed to solve: it is empty");
  EXPECT_THAT(explain_build({}, fail("the command exited with status 3").value()).cause, HasSubstr("status 3"));
}

}  // namespace
}  // namespace sparkd::test
