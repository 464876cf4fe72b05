#include "cli/sources/mods.h"

#include "platform/archive.h"
#include "tests/support/folders.h"

namespace sparkd::test {
namespace {

using namespace cli;

TEST(Mods, AreFoundBesideTheRecipeOrAtItsRepositorysRoot) {
  const TempFolder folder;
  const Path recipe = folder.write("recipes/family/size/r.yaml", "");
  folder.write("mods/shared/run.sh", "");
  folder.write("recipes/family/size/mods/own.zip", "");
  EXPECT_EQ(must(find_mod("mods/shared", recipe)), folder / "mods/shared");
  EXPECT_EQ(must(find_mod("shared", recipe)), folder / "mods/shared");
  EXPECT_EQ(must(find_mod("own", recipe)), folder / "recipes/family/size/mods/own.zip");
  EXPECT_THAT(error_of(find_mod("mods/absent", recipe)), HasSubstr("`mods/absent` was not found under"));
}

TEST(Mods, AnArchiveOfAFolderEqualsTheFolder) {
  const TempFolder folder;
  folder.write("outer/mod/run.sh", "echo\n");
  const Path archive = folder.write("mod.zip", must(platform::pack(must(platform::read_tree(folder / "outer")))));
  EXPECT_EQ(must(pack_mod(archive)), must(pack_mod(folder / "outer/mod")));
  EXPECT_EQ(mod_name(archive), "mod");
  EXPECT_EQ(mod_name("some/mod/"), "mod");
}

TEST(Mods, OneThatCannotRunIsRefused) {
  const TempFolder folder;
  folder.write("empty/README", "");
  folder.write("windows/run.sh", "#!/bin/bash\r\necho\r\n");
  EXPECT_THAT(error_of(pack_mod(folder / "empty")), HasSubstr("no run.sh"));
  EXPECT_THAT(error_of(pack_mod(folder / "windows")), HasSubstr("dos2unix"));
  EXPECT_THAT(error_of(pack_mod(folder / "empty/README")), HasSubstr("not a readable archive"));
}

}  // namespace
}  // namespace sparkd::test
