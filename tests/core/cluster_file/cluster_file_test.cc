#include "core/cluster_file/cluster_file.h"

#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(ClusterFile, BecomesTheParametersOfRun) {
  const ClusterFile file = must(parse_cluster_file(
      "deployments:\n  q: {recipe: r.yaml, tp: 2, nodes: a, options: {c: {k: [1]}}, on_demand: yes, args: [--x, 1]}\n"
      "aliases:\n  short: q\n  long: {model: q, force: {k: {enable_thinking: false}}}\n",
      "c.yaml"));
  EXPECT_EQ(file.deployments.at(0).parameters,
            (std::map<std::string, Strings>{{"--name", {"q"}},
                                            {"RECIPE", {"r.yaml"}},
                                            {"--tp", {"2"}},
                                            {"--node", {"a"}},
                                            {"--option", {R"(c={"k":[1]})", "sparkd.on_demand=true"}}}));
  EXPECT_THAT(file.deployments[0].arguments, ElementsAre("--x", "1"));
  EXPECT_EQ(file.aliases.at(1).forced(), R"({"k":{"enable_thinking":false}})");
  EXPECT_THAT(error_of(parse_cluster_file("\ndeployment: {}", "c.yaml")),
              AllOf(HasSubstr("c.yaml:2"), HasSubstr("did you mean")));
  EXPECT_THAT(error_of(parse_cluster_file("version: 2", "c.yaml")), HasSubstr("only version 1"));
}

TEST(ClusterFile, AnyTextIsReadOrRefusedWithItsPlace) {
  for_all(
      [] {
        const std::string text = text_from({"deployments:", "aliases:", "\n", "\n  ", "\n    ", "a:", " b",
                                            "recipe:", "env:", "force:", " {}", " [", "]", " ~", "url:"});
        const Result<ClusterFile> file = parse_cluster_file(text, "c.yaml");
        RC_ASSERT((file || (file.error().place.starts_with("c.yaml") && !file.error().remedy.empty())));
      },
      1000);
}

}  // namespace
}  // namespace sparkd::test
