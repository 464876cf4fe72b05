#include "core/text/text.h"

#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(Printable, KeepsTextAndDisarmsTheRest) {
  EXPECT_EQ(printable("é\t漢\n"), "é\t漢\n");
  EXPECT_EQ(printable("\x1b[1;31mred\x1b[0m"), "red");
  EXPECT_EQ(printable("\x1b]0;title\x07 \xff \xc2\x9b \xed\xa0\x80"), R"(\x1b]0;title\x07 \xff \xc2\x9b \xed\xa0\x80)");
}

TEST(Printable, ChangesNothingTheSecondTime) {
  for_all([](const std::string& bytes) { RC_ASSERT(printable(printable(bytes)) == printable(bytes)); });
}

TEST(Nearest, SuggestsOnlyLikelyTypos) {
  EXPECT_EQ(nearest("comand", {"container", "command"}), "command");
  EXPECT_EQ(nearest("modle", {"mode", "model"}), "model");
  EXPECT_EQ(nearest("banana", {"container", "command"}), "");
}

}  // namespace
}  // namespace sparkd::test
