#include "core/model/join_token.h"

#include "core/text/text.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

JoinToken some_token() {
  return {{"192.0.2.7", "127.0.0.1"}, 7433, std::string(64, 'a'), std::string(32, '5')};
}

TEST(JoinToken, ReadsBackWithBlanksAround) {
  EXPECT_EQ(must(decode_token(" " + encode_token(some_token()) + "\r\n")), some_token());
}

TEST(JoinToken, AnyChangedOrMissingCharacterIsNoticed) {
  const std::string text = encode_token(some_token());
  for (size_t at = 0; at < text.size(); ++at) {
    std::string changed = text;
    changed[at] = changed[at] == '0' ? '1' : '0';
    EXPECT_THAT(error_of(decode_token(changed)), HasSubstr("sparkd token")) << at;
    EXPECT_FALSE(decode_token(text.substr(0, at))) << at;
  }
}

}  // namespace
}  // namespace sparkd::test
