#include "cli/parser/options.h"

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

struct SharedOptions : cli::Options {
  Flag verbose = flag("--verbose,-v", "Say more");
};

struct SampleOptions : cli::JsonOptions {
  SampleOptions() { omit({&unwanted}); }

  Text name = text("--name", "NAME", "A name");
  OptionalText unwanted = option("--unwanted", "X", "Not for this verb");
  SharedOptions shared = include<SharedOptions>();
  List nodes = comma_list("--node", "NAME", "Nodes");
  Number count = number("--count", "N", {1, 9}, "A count");
};

TEST(Options, ListTheirParametersInTheOrderOfTheFieldsWithJsonLast) {
  const SampleOptions options;
  core::Strings names;
  for (const auto& parameter : options.parameters()) names.push_back(parameter->name());
  EXPECT_THAT(names, ElementsAre("--name", "--verbose", "--node", "--count", "--json"));
}

TEST(Options, StoreEachValueInItsField) {
  SampleOptions options;
  must(options.set("--name", {"first", "last"}));
  must(options.set("--verbose", {"1"}));
  must(options.set("--node", {"a, b", "c"}));
  EXPECT_EQ(options.name, "last");
  EXPECT_TRUE(options.shared.verbose);
  EXPECT_THAT(options.nodes, ElementsAre("a", "b", "c"));
  EXPECT_EQ(options.count, std::nullopt);
  EXPECT_EQ(options.first_given_except({&options.name}), "--verbose");
  EXPECT_EQ(options.shared.first_given_except({&options.shared.verbose}), "");
}

TEST(Options, NumbersAreWholeAndInRange) {
  SampleOptions options;
  for (const std::string text : {"0", "10", "-1", "1.5", "2x", "", "4294967297"}) {
    EXPECT_EQ(error_of(options.set("--count", {text})),
              "--count: `" + text + "` is not a number from 1 to 9; give a whole number in that range");
  }
  must(options.set("--count", {"9"}));
  EXPECT_EQ(options.count, 9U);
}

TEST(Options, DurationsAreFromASecondToAYear) {
  for (const auto& [text, seconds] :
       {std::pair("1", 1U), {"90s", 90}, {"30m", 1800}, {"12h", 43200}, {"365d", 31536000}})
    EXPECT_EQ(must(cli::parse_duration(text)), seconds) << text;
  for (const char* text : {"", "0", "s", "-5m", "1.5h", "366d", "1w", "9223372036854775807d"})
    EXPECT_THAT(error_of(cli::parse_duration(text)), HasSubstr("write it like 90s")) << text;
}

}  // namespace
}  // namespace sparkd::test
