#include "platform/archive.h"

#include "tests/support/folders.h"
#include "tests/support/properties.h"

namespace sparkd::test {
namespace {

using namespace platform;
using Type = TreeEntry::Type;

TEST(Archive, AFolderSurvivesPackingWhateverItsTimes) {
  const TempFolder folder;
  folder.write("mod/run.sh", "echo", 0755);
  folder.write("mod/sub/d\u00e4ta \xff", std::string("a\0b", 3));
  folder.write("mod/.git/config", "left out");
  std::filesystem::create_symlink("run.sh", folder / "mod/link");
  const Tree tree = must(read_tree(folder / "mod"));
  EXPECT_EQ(tree.size(), 4);
  EXPECT_EQ(tree.at("run.sh").type, Type::kExecutable);

  must(write_tree(must(unpack(must(pack(tree)))), folder / "copy"));
  EXPECT_EQ(must(pack(must(read_tree(folder / "copy")))), must(pack(tree)));
}

TEST(Archive, RefusesEntriesThatLeaveTheFolder) {
  for (const Tree& tree :
       {Tree{{"../x", {}}}, Tree{{"/etc/x", {}}}, Tree{{"a", {Type::kSymlink, "/etc"}}, {"a/x", {}}}}) {
    EXPECT_THAT(error_of(unpack(must(pack(tree)))), HasSubstr("outside its folder"));
  }
}

TEST(Archive, DamageGivesAnErrorOrASafeTree) {
  const std::string whole =
      must(pack({{"run.sh", {Type::kFile, "echo"}}, {"a/b", {Type::kFile, std::string(2000, 'x')}}}));
  for_all([&] {
    std::string bytes = whole.substr(0, *rc::gen::inRange<size_t>(1, whole.size()));
    bytes[*rc::gen::inRange<size_t>(0, bytes.size())] = *rc::gen::arbitrary<char>();
    for (const auto& [name, entry] : unpack(bytes).value_or(Tree()))
      RC_ASSERT(!name.starts_with('/') && !name.starts_with(".."));
  });
}

}  // namespace
}  // namespace sparkd::test
