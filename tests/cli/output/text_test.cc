#include "cli/output/bench_html.h"
#include "cli/output/bench_json.h"
#include "cli/output/bench_text.h"
#include "cli/output/terminal.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

TEST(Text, ATableAlignsItsColumnsAndHasNoTrailingBlanks) {
  EXPECT_EQ(cli::table({{"A", "LONG", "C"}, {"wide", "b", ""}}), "A     LONG  C\nwide  b");
}

TEST(Text, Durations) {
  for (const auto& [seconds, text] :
       {std::pair(0.04, "0.0 s"), {59.9, "59.9 s"}, {60, "1 min 0 s"}, {725.9, "12 min 5 s"}})
    EXPECT_EQ(cli::duration_text(seconds), text);
}

TEST(Text, AnErrorShowsOnlyThePartsThatItHas) {
  EXPECT_EQ(cli::describe({.cause = "broken"}), "broken");
  EXPECT_EQ(cli::describe({.cause = "broken", .place = "here", .remedy = "mend it", .output = {"a", "b"}}),
            "broken\n  where:  here\n  its last lines:\n    | a\n    | b\n  remedy: mend it");
}

TEST(Text, AProgressBarFitsEveryWidth) {
  v1::Transfer transfer;
  transfer.set_doing("downloading org/a-model-with-a-long-name");
  transfer.set_done_bytes(500);
  transfer.set_total_bytes(1000);
  EXPECT_THAT(cli::progress_bar("spark-1", transfer, 60), HasSubstr(" [=====     ] "));
  for (size_t width = 0; width < 130; ++width) EXPECT_LE(cli::progress_bar("spark-1", transfer, width).size(), width);
}

TEST(Text, AVariantsLabelCannotBecomeAFormulaATagOrACell) {
  v1::Variant variant;
  variant.set_label("=1,<b>|");
  v1::Point& point = *variant.add_points();
  point.set_state(v1::Point::MEASURED);
  v1::Figure& figure = *point.add_rows()->add_figures();
  figure.set_name("tokens_per_second");
  figure.set_mean(12.5);
  figure.add_samples(12.5);
  EXPECT_THAT(cli::results_csv({{"bench-1/1", variant}}),
              HasSubstr("\r\nbench-1/1,\"'=1,<b>|\",llama-benchy,measured,"));
  EXPECT_THAT(cli::results_text({}, {{"bench-1/1", variant}}),
              AllOf(HasSubstr("### =1,\\<b>\\| (bench-1/1)"), HasSubstr("12.50 ± 0.00")));
  EXPECT_THAT(cli::report_html({{"bench-1/1", variant}}), AllOf(HasSubstr("=1,&lt;b&gt;|"), Not(HasSubstr("<b>"))));
}

}  // namespace
}  // namespace sparkd::test
