#include "agent/docker/images.h"
#include "agent/docker/log_frames.h"
#include "agent/local/rank_log.h"
#include "core/text/text.h"
#include "tests/support/folders.h"
#include "tests/support/properties.h"

namespace sparkd::test {
namespace {

using namespace agent;

std::string frame(const std::string& text) {
  const std::string body = "1970-01-01T00:00:02.5Z " + text;
  return std::string("\1\0\0\0\0\0\0", 7) + static_cast<char>(body.size()) + body;
}

core::Strings texts_of(const LogLines& lines) {
  core::Strings texts;
  for (const v1::LogLine& line : lines) texts.push_back(line.text());
  return texts;
}

TEST(DockerApi, SpeaksAVersionThatTheEngineKnows) {
  EXPECT_EQ(must(choose_api_version("1.41", "1.12")), 41);  // Docker 20.10
  EXPECT_EQ(must(choose_api_version("1.52", "1.44")), 44);  // Docker 29.0
  EXPECT_EQ(must(choose_api_version("1.60", "1.50")), 50);
  EXPECT_THAT(error_of(choose_api_version("1.39", "1.12")), HasSubstr("upgrade Docker"));
}

TEST(DockerApi, ContainerdsFolderIsTheOneAtTheTopOfItsSettings) {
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

TEST(LogFrames, GiveTheSameLinesHoweverTheyAreCut) {
  const std::string stream = frame("one\n") + frame("10%\r20%\r\n") + frame("\xff\n");
  EXPECT_EQ(LogFrames().feed(stream).at(0).unix_ns(), 2'500'000'000);
  for_all([&] {
    LogFrames frames;
    LogLines lines;
    for (size_t at = 0, length = 0; at < stream.size(); at += length) {
      length = *rc::gen::inRange<size_t>(1, 40);
      std::ranges::copy(frames.feed(stream.substr(at, length)), std::back_inserter(lines));
    }
    RC_ASSERT(texts_of(lines) == core::Strings({"one", "10%", "20%", "\xff"}));
  });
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

TEST(RankLog, IsCappedAndKeepsTheLastLines) {
  const TempFolder folder;
  RankLogWriter writer(folder.path(), 200);
  for (int number = 0; number < 100; ++number) writer.write(fmt::format("line {}\n", number));
  writer.write("unfinished");
  writer.finish();
  const auto read = [&](std::optional<uint32_t> tail) {
    LogLines lines;
    read_rank_log(
        folder.path(), {.tail = tail}, [] { return false; },
        [&](const LogLines& more) {
          lines.insert(lines.end(), more.begin(), more.end());
          return true;
        },
        {});
    return texts_of(lines);
  };
  EXPECT_THAT(read(2), ElementsAre("line 99", "unfinished"));
  EXPECT_THAT(read(std::nullopt).size(), AllOf(::testing::Gt(6), ::testing::Lt(16)));
}

}  // namespace
}  // namespace sparkd::test
