#include "agent/runtime/docker/images.h"

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace agent;

TEST(ImageDigest, IsNotOneThatTheContainerdStoreHasMadeUp) {
  const auto read = [](const char* id) {
    return read_image(fmt::format(
        R"({{"Id": "{}", "RepoTags": ["python:3", "python@sha256:m"], "RepoDigests": ["python@sha256:m"]}})", id));
  };
  EXPECT_EQ(read("sha256:c").pin.digest(), "python@sha256:m");
  EXPECT_EQ(read("sha256:m").pin.digest(), "");
  EXPECT_EQ(read("sha256:m").tags, core::Strings{"python:3"});
}

TEST(ImageIdentity, IsTheSameInBothStoresAndFollowsTheSettings) {
  const auto identity = [](const std::string& id, const std::string& config) {
    return read_image(
               fmt::format(R"({{"Id": "{}", "RootFS": {{"Layers": ["sha256:a"]}}, "Config": {{{}}}}})", id, config))
        .pin.identity();
  };
  const std::string classic =
      identity("config", R"("Env": ["A=1"], "User": "", "Cmd": null, "Labels": {}, "Image": "x")");
  EXPECT_EQ(identity("manifest", R"("Env": ["A=1"])"), classic);
  EXPECT_NE(identity("config", R"("Env": ["A=2"])"), classic);
  EXPECT_NE(read_image(R"({"Id": "a", "RootFS": {}})").pin.identity(),
            read_image(R"({"Id": "b", "RootFS": {}})").pin.identity());
}

TEST(Images, ContainerdsFolderIsTheOneAtTheTopOfItsSettings) {
  EXPECT_EQ(containerd_root("version = 2\nroot = '/data/containerd'\n[grpc]\n"), "/data/containerd");
  EXPECT_EQ(containerd_root("#root = \"/old\"\n[plugins.x]\n  root = \"/other\"\n"), "/var/lib/containerd");
}

TEST(Images, TheDigestOfAPullIsFoundAsDockerListsIt) {
  const Image image = read_image(R"({"Id": "sha256:0", "RepoDigests":
      ["host:5000/a-b@sha256:1", "host:5000/a@sha256:1", "host:5000/a@sha256:2", "b@sha256:3",
       "host:5000/b@sha256:3", "library/b/c@sha256:4"]})");
  EXPECT_EQ(listed_digest(image, "host:5000/a:tag"), "host:5000/a@sha256:1");
  EXPECT_EQ(listed_digest(image, "host:5000/a:tag@sha256:2"), "host:5000/a@sha256:2");
  EXPECT_EQ(listed_digest(image, "docker.io/library/b@sha256:3"), "b@sha256:3");
  EXPECT_EQ(listed_digest(image, "docker.io/library/b"), "b@sha256:3");
  EXPECT_EQ(listed_digest(image, "host:5000/b@sha256:3"), "host:5000/b@sha256:3");
  EXPECT_EQ(listed_digest(image, "docker.io/library/b/c"), "library/b/c@sha256:4");
}

TEST(PullProgress, SumsTheLayersAndKeepsTheError) {
  PullProgress progress;
  progress.feed(R"({"status":"Pulling from a","id":"latest"}
{"status":"Already exists","id":"1"}
{"status":"Downloading","id":"2","progressDetail":{"current":3000000,"to)");
  progress.feed("tal\":9000000}}\r\nnot json\n{\"errorDetail\":{\"message\":\"no space\"}}\n");
  EXPECT_THAT(progress.bytes(), ::testing::Pair(3'000'000, 9'000'000));
  EXPECT_EQ(progress.error(), "no space");
  progress.feed("{\"stream\":\"Error unpacking image sha256:a: not found\\n\"}\n");
  EXPECT_EQ(progress.error(), "Error unpacking image sha256:a: not found");
}

}  // namespace
}  // namespace sparkd::test
