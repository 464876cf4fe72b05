#include "agent/runtime/local/rank_log.h"

#include "tests/support/folders.h"

namespace sparkd::test {
namespace {

using namespace agent;

TEST(RankLog, IsCappedAndKeepsTheLastLines) {
  const TempFolder folder;
  RankLogWriter writer(folder.path(), 200);
  for (int number = 0; number < 100; ++number) writer.write(fmt::format("line {}\n", number));
  writer.write("unfinished");
  writer.finish();
  const auto read = [&](std::optional<uint32_t> tail) {
    core::Strings texts;
    read_rank_log(
        folder.path(), {.tail = tail}, [] { return false; },
        [&](const LogLines& more) {
          for (const v1::LogLine& line : more) texts.push_back(line.text());
          return true;
        },
        {});
    return texts;
  };
  EXPECT_THAT(read(2), ElementsAre("line 99", "unfinished"));
  EXPECT_THAT(read(std::nullopt).size(), AllOf(::testing::Gt(6), ::testing::Lt(16)));
}

}  // namespace
}  // namespace sparkd::test
