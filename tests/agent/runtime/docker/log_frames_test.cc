#include "agent/runtime/docker/log_frames.h"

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

}  // namespace
}  // namespace sparkd::test
