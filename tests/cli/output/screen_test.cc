#include "cli/output/screen.h"

#include <gtest/gtest.h>

namespace sparkd::test {
namespace {

TEST(Screen, CutsByCharactersAndShowsControlCodesAsText) {
  EXPECT_EQ(cli::fit("▁▂▃▄▅▆▇█\n\x07\tab\n\xff", 6, 3), "▁▂▃▄▅▆\n\\x07 a\n\\xff");
  EXPECT_EQ(cli::fit("a\nb\nc\nd", 80, 2), "a\n… and 3 more lines");
}

}  // namespace
}  // namespace sparkd::test
