#include "daemon/web/access.h"

#include "tests/support/folders.h"

namespace sparkd::test {
namespace {

using namespace daemon;

TEST(WebAccess, LoopbackNeedsNoTokenUnderItsOwnName) {
  for (const char* host : {"localhost:9433", "127.0.0.1:9433", "[::1]:80", "LOCALHOST", ""}) {
    EXPECT_TRUE(may_read({"/", host, "", true}, "secret")) << host;
    EXPECT_FALSE(may_read({"/", host, "", false}, "secret")) << host;
  }
  for (const char* host : {"site.example:9433", "127.0.0.1.site.example", "localhost.example"})
    EXPECT_FALSE(may_read({"/", host, "", true}, "secret")) << host;
}

TEST(WebAccess, OnlyTheWholeTokenOpensIt) {
  EXPECT_TRUE(may_read({"/", "head", "bearer secret"}, "secret"));
  for (const char* wrong : {"Bearer", "Bearer secre", "Bearer secrets", "secret", "Basic secret", "Bearer secret x"})
    EXPECT_FALSE(may_read({"/", "head", wrong}, "secret")) << wrong;
}

TEST(WebAccess, TheTokenLastsAndAnEmptyOneIsRefused) {
  const TempFolder folder;
  const std::string token = must(load_http_token(folder.path()));
  EXPECT_EQ(must(load_http_token(folder.path())), token);
  EXPECT_NE(must(load_http_token(TempFolder().path())), token);
  folder.write("http-token", "\n");
  EXPECT_THAT(error_of(load_http_token(folder.path())), HasSubstr("delete the file"));
}

TEST(WebAccess, EveryAddressThatIsUpGetsALink) {
  const v1::WebAccess access =
      describe_access({"0.0.0.0", 80},
                      {{"lo", "127.0.0.1", 8, true}, {"a", "192.0.2.1", 24, true}, {"b", "192.0.2.2", 24, false}}, "t");
  EXPECT_THAT(access.urls(), ElementsAre("http://127.0.0.1:80/", "http://192.0.2.1:80/#token=t"));
  EXPECT_EQ(access.address(), "127.0.0.1:80");
}

TEST(WebAccess, ALinkIsOnlyForAddressesWhereNobodyListensIn) {
  const std::vector<platform::LocalAddress> own{{"lo", "127.0.0.1", 8, true}, {"a", "192.0.2.1", 24, true}};
  EXPECT_THAT(sign_in_origins({{"0.0.0.0", 80}}, own, ""), ElementsAre("http://127.0.0.1:80"));
  EXPECT_THAT(sign_in_origins({{"192.0.2.1", 80}}, own, ""), ElementsAre());
  EXPECT_THAT(sign_in_origins({{"127.0.0.1", 80}, platform::Endpoint{"0.0.0.0", 9443}}, own, ""),
              ElementsAre("http://127.0.0.1:80", "https://192.0.2.1:9443"));
}

}  // namespace
}  // namespace sparkd::test
