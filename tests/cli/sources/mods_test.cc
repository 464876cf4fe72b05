#include "cli/sources/mods.h"

#include "platform/archive.h"
#include "tests/support/folders.h"

namespace sparkd::test {
namespace {

using namespace cli;

Path found(const std::string& entry, const Path& recipe) {
  return must(find_mod(core::text_value(entry), {{}, recipe})).path;
}

TEST(Mods, AreFoundBesideTheRecipeOrAtItsRepositorysRoot) {
  const TempFolder folder;
  const Path recipe = folder.write("recipes/family/size/r.yaml", "");
  folder.write("mods/size/run.sh", "");
  folder.write("recipes/family/size/mods/own.zip", "");
  EXPECT_EQ(found("mods/size", recipe), folder / "mods/size");
  EXPECT_EQ(found("size", recipe), folder / "mods/size");
  EXPECT_EQ(found("own", recipe), folder / "recipes/family/size/mods/own.zip");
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
