#include "core/recipe/recipe.h"

#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

Result<Recipe> recipe_from(const std::string& text, const std::string& source) {
  v1::Bundle bundle;
  bundle.add_recipe()->set_source(source);
  bundle.mutable_recipe(0)->set_text(text);
  return parse_recipe(bundle);
}

TEST(Recipe, AnyTextGivesARecipeOrAnErrorWithPlaceAndRemedy) {
  for_all(
      [] {
        const auto recipe =
            recipe_from(text_from({"env",     "defaults", "mods", "command", "max_nodes", "executor_config",
                                   "volumes", ": ",       "\n",   "  ",      "- ",        "[",
                                   "]",       "{",        "}",    ",",       "'",         "\"",
                                   "&a ",     "*a",       "<<",   "|",       "1",         "x",
                                   "#",       "!",        "? ",   "---"}),
                        "r.yaml");
        if (!recipe)
          RC_ASSERT((recipe.error().kind == Error::Kind::kBadInput && recipe.error().place.starts_with("r.yaml") &&
                     !recipe.error().remedy.empty()));
      },
      3000);
}

TEST(Recipe, ReadsBothDialects) {
  const Recipe one = must(recipe_from(
      "recipe_version: 1\nname: x\ncontainer: vllm-node\ncluster_only: true\nenv:\nmods: [mods/a]\n", "r.yaml"));
  EXPECT_TRUE(one.version_one);
  EXPECT_EQ(one.min_nodes, 2);
  EXPECT_EQ(one.mods.at(0).text, "mods/a");
  EXPECT_THAT(one.warnings, IsEmpty());
  const Recipe two =
      must(recipe_from("mode: solo\nexecutor: Docker\nruntime_config: {mods: b}\nenv: {A: on, B: ''}\nexecutor_config: "
                       "{shm_size: 2gb}\n",
                       "r.yaml"));
  EXPECT_EQ(two.max_nodes, 1);
  EXPECT_EQ(two.sandbox.executor(), v1::DOCKER);
  EXPECT_EQ(two.sandbox.shm_bytes(), uint64_t{2} << 30U);
  EXPECT_EQ(two.mods.at(0).text, "b");
  EXPECT_EQ(two.env.at("A").text, "True");
  EXPECT_EQ(two.env.at("B").text, "");
}

TEST(Recipe, DropsNothingSilently) {
  EXPECT_THAT(must(recipe_from("model: m\nmodz: [a]\n", "r.yaml")).warnings,
              ElementsAre("r.yaml:2: unknown key `modz` has no effect; did you mean `mode`?"));
  EXPECT_THAT(error_of(recipe_from("model: m\nCommand: x\n", "r.yaml")),
              HasSubstr("r.yaml:2: unknown key `Command`; write it as `command`"));
  EXPECT_THAT(error_of(recipe_from("env: [A=1]\n", "r.yaml")), HasSubstr("`env` must be a map"));
  EXPECT_THAT(error_of(recipe_from("max_nodes: two\n", "r.yaml")), HasSubstr("must be a whole number"));
  EXPECT_THAT(error_of(recipe_from("model: “m”\n", "r.yaml")), HasSubstr("typographic quote"));
}

TEST(Recipe, NamesWhatPastingLeftBehind) {
  EXPECT_THAT(error_of(recipe_from("```yaml\nmodel: m\n```\n", "r.yaml")),
              HasSubstr("r.yaml:1: the line is a Markdown code fence"));
  EXPECT_THAT(error_of(recipe_from("a: 1\nmodel:\u00a0m\n", "r.yaml")),
              HasSubstr("r.yaml:2: the line has a no-break space"));
}

}  // namespace
}  // namespace sparkd::test
