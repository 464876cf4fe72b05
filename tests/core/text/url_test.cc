#include "core/text/url.h"

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(Url, HasABaseAndNoWayToAddAHeader) {
  EXPECT_EQ(must(parse_base_url("https://[::1]/api/v1/")), (Url{true, "::1", 443, "https://[::1]", "/api/v1"}));
  EXPECT_EQ(must(parse_base_url("http://box:8000")).path, "/v1");
  for (const char* text : {"box", "http://a:0", "http://u:p@a", "http://a/?k=1", "http://a/\r\nx: y"})
    EXPECT_FALSE(parse_base_url(text)) << text;
}

TEST(Url, SetsTheUserAndTheQueryApart) {
  EXPECT_EQ(must(parse_url("HTTP://me:pw@Box:81/a?b=1")),
            (Url{false, "box", 81, "http://box:81", "/a", "me:pw", true}));
  for (const std::string& text : {std::string("ftp://a"), std::string("http://a b"), std::string("http://a\0b", 10)})
    EXPECT_THAT(error_of(parse_url(text)), HasSubstr("not an http or https URL"));
}

TEST(Url, OneWithAUserNeverHasThePlainOrigin) {
  for (const char* text : {R"(https://other\@hub.example)", "https://$X@hub.example", "https://other#@hub.example"})
    EXPECT_NE(origin_of(text), "https://hub.example") << text;
}

TEST(Url, OnlyWholeEscapesAreDecoded) {
  EXPECT_EQ(url_unescape("org%2Fm%2"), "org/m%2");
  EXPECT_EQ(url_unescape({}), "");
}

}  // namespace
}  // namespace sparkd::test
