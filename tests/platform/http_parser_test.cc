#include "platform/http_parser.h"

#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using platform::HttpParser;

HttpParser::Step last_step(std::string_view text, size_t piece) {
  HttpParser parser(HttpParser::Kind::kRequest);
  std::string body;
  HttpParser::Step step = HttpParser::Step::kMore;
  for (size_t at = 0; at < text.size() && step == HttpParser::Step::kMore; at += piece) {
    parser.feed(text.substr(at, piece));
    step = parser.step(body);
    if (step == HttpParser::Step::kHead) step = parser.step(body);
  }
  return step;
}

TEST(HttpParser, AnEmptyChunkedBodyMayComeByteByByte) {
  EXPECT_EQ(last_step("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 1), HttpParser::Step::kDone);
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

TEST(HttpParser, AHeadIsLimitedHoweverItIsCut) {
  for (const auto& [count, size] : {std::pair(30000, 4), {200, 1024}}) {
    const std::string text = "POST / HTTP/1.1\r\n" + repeated("a:" + std::string(size - 4, 'x') + "\r\n", count);
    for (const size_t piece : {18, 1042, 4096, 4114})
      EXPECT_EQ(last_step(text, piece), HttpParser::Step::kHeadTooLarge) << piece;
  }
}

TEST(HttpParser, HowTheBytesAreCutChangesNothing) {
  for_all([] {
    const std::string text =
        text_from({"POST /v1/completions HTTP/1.1\r\nContent-Length: 2\r\n\r\nab",
                   "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", "3\r\nxyz\r\n", "0\r\n\r\n", "\r\n", "x"});
    const auto story = [&](size_t piece) {
      HttpParser parser(HttpParser::Kind::kRequest);
      std::string told;
      size_t whole = 0;
      for (size_t at = 0; at < text.size(); at += piece) {
        parser.feed(std::string_view(text).substr(at, piece));
        for (auto step = parser.step(told); step != HttpParser::Step::kMore; step = parser.step(told)) {
          if (step > HttpParser::Step::kDone) return told.substr(0, whole);
          if (step == HttpParser::Step::kHead) continue;
          whole = (told += "|").size();
          parser.restart();
        }
      }
      return told.substr(0, whole);
    };
    RC_ASSERT(story(*rc::gen::inRange<size_t>(1, 30)) == story(text.size() + 1));
  });
}

}  // namespace
}  // namespace sparkd::test
