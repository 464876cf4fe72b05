#include "core/assets/asset.h"

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(Repository, EachPartOfItsNameHasALimit) {
  const std::string longest(120, 'a');
  EXPECT_TRUE(parse_repository(longest + "/" + longest + ":f16"));
  EXPECT_FALSE(parse_repository(longest + "a/b"));
  EXPECT_FALSE(parse_repository("b/a" + longest));
}

TEST(TransferText, RatesAndProgress) {
  EXPECT_EQ(must(parse_rate("1.5GB/s")), 1'500'000'000);
  for (const char* wrong : {"", "5", "0MB", "-1G", "10kB"})
    EXPECT_THAT(error_of(parse_rate(wrong)), HasSubstr("500MB"));
  v1::Transfer transfer;
  transfer.set_done_bytes(1'500'000'000);
  transfer.set_total_bytes(21'300'000'000);
  transfer.set_bytes_per_second(110e6);
  EXPECT_EQ(figures_of(transfer), "1.5 GB of 21.3 GB, 110 MB/s, 3 min left");
}

}  // namespace
}  // namespace sparkd::test
