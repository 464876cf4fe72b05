#include "cli/parser/manual.h"

#include "tests/cli/run_cli.h"

namespace sparkd::test {
namespace {

// The test program is built somewhere below the checkout.
Path checkout() {
  Path folder = std::filesystem::read_symlink(platform::kOwnProgram);
  while (folder != "/" && !platform::exists(folder / "docs/reference")) folder = folder.parent_path();
  return folder;
}

TEST(Manual, TheCommandReferenceIsUpToDate) {
  const std::string page = must(platform::read_file(checkout() / "docs/reference/commands.md"));
  EXPECT_TRUE(page == run_cli({"manual", "--markdown"}).out)
      << "docs/reference/commands.md is stale. Regenerate it:\n"
         "  make && build/sparkd manual --markdown > docs/reference/commands.md";
}

TEST(Manual, ShowsInnerVerbsAndLeavesOutWhatIsHidden) {
  const std::string reference = cli::markdown_reference(cli::all_verbs({}));
  EXPECT_THAT(reference, AllOf(HasSubstr("\n### sparkd job run\n"), HasSubstr("| `--executor docker\\|local` |"),
                               HasSubstr("| `--file, -f FILE` (required) |"), Not(HasSubstr("dial-stdio")),
                               Not(HasSubstr("`--tg"))));
  EXPECT_THAT(cli::man_page(cli::all_verbs({})),
              AllOf(HasSubstr(".SS sparkd job run\n"), HasSubstr("\\-\\-follow, \\-f"), Not(HasSubstr("dial-stdio"))));
}

}  // namespace
}  // namespace sparkd::test
