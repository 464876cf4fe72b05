#include "core/model/names.h"

#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(Names, AreSafeInPathsAndLabels) {
  EXPECT_EQ(name_from("Qwen3.5 (fast)/v2"), "Qwen3.5-fast-v2");
  for (const char* bad : {"", "..", "-x", "a/b", "a b", "a\"b", "é"})
    EXPECT_THAT(error_of(check_name(bad, "node")), HasSubstr("ASCII letters")) << bad;
  for_all([](const std::string& text) {
    RC_ASSERT(name_from(text).empty() || check_name(name_from(text), "node").has_value());
  });
}

}  // namespace
}  // namespace sparkd::test
