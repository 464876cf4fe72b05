#include "cli/parser/old_flags.h"

#include "cli/sources/recipe_options.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

std::string translated(const std::string& line) {
  const Result<cli::Translated> result = cli::translate_old_flags(core::words_of(line), cli::DeployOptions());
  return result ? core::join(result->words, " ") : error_of(result);
}

TEST(OldFlags, BecomeOursAndBeatPlainOptions) {
  EXPECT_EQ(translated("run r --gpu-mem=0.7 -o gpu_memory_utilization=0.5 -t img --shm-size-gb 8"),
            "run r -o gpu_memory_utilization=0.5 -o gpu_memory_utilization=0.7 --image img -o shm_size=8g");
  EXPECT_EQ(translated("run r --name --setup"), "run r --name --setup");
}

TEST(OldFlags, DashNIsHostsOrADryRun) {
  EXPECT_EQ(translated("run r -n a,b"), "run r --node a,b");
  EXPECT_EQ(translated("run r -n spark-2"), "run r --node spark-2");
  EXPECT_EQ(translated("run --tp 1 r -n spark-2"), "run --tp 1 r --node spark-2");
  EXPECT_EQ(translated("run --tp 1 -n r"), "plan --tp 1 r");
  EXPECT_EQ(translated("run -n r"), "plan r");
  EXPECT_EQ(translated("run r -n --tp 2"), "plan r --tp 2");
  EXPECT_EQ(translated("run r --dry-run"), "plan r");
}

TEST(OldFlags, TheRestSayWhatReplacesThem) {
  EXPECT_THAT(must(cli::translate_old_flags({"run", "--restart", "always"}, {})).warnings,
              ElementsAre(HasSubstr("sparkd restart")));
  EXPECT_THAT(translated("run r -p 80:80"), HasSubstr("--port"));
  EXPECT_THAT(translated("run --solo exec vllm serve"), HasSubstr("write `--` in its place"));
  EXPECT_THAT(translated("run r --host"), HasSubstr("needs a value"));
}

}  // namespace
}  // namespace sparkd::test
