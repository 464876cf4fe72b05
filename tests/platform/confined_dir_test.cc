#include "platform/confined_dir.h"

#include "tests/support/folders.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

TEST(ConfinedDir, FollowsALinkOnlyWhileItEndsInside) {
  const TempFolder folder;
  folder.write("cache/blob", "inside");
  folder.write("cache-2/secret", "outside");
  const platform::ConfinedDir tree(folder / "cache");
  must(tree.link("../blob", "snapshot/good"));
  must(tree.link("../cache-2/secret", "file"));
  must(tree.link("../cache-2", "away"));
  EXPECT_EQ(tree.read("snapshot/good", 99), "inside");
  for (const char* path : {"file", "away/secret", "../cache-2/secret"}) {
    EXPECT_TRUE(tree.escapes_root(path));
    EXPECT_FALSE(tree.open(path));
    EXPECT_FALSE(tree.open_to_write(path));
  }
  EXPECT_THAT(tree.files("", 99), ElementsAre("away", "blob", "file", "snapshot/good"));
  EXPECT_THAT(error_of(tree.write("away/deep/new", "x")), HasSubstr("leads out"));
  must(tree.remove("away/secret"));
  must(tree.remove("away"));
  EXPECT_THAT(platform::list_folder(folder / "cache-2"), ElementsAre("secret"));
}

TEST(ConfinedDir, RenamesToANewNameOnly) {
  const TempFolder folder;
  folder.write("first", "1");
  folder.write("second", "2");
  const platform::ConfinedDir tree(folder.path());
  EXPECT_FALSE(tree.rename_to_new("first", "second"));
  must(tree.rename_to_new("first", "deep/third"));
  EXPECT_EQ(tree.read("second", 9) + tree.read("deep/third", 9), "21");
}

}  // namespace
}  // namespace sparkd::test
