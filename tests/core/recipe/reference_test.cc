#include <filesystem>
#include <fstream>

#include <re2/re2.h>

#include "core/recipe/recipe.h"
#include "tests/support/plans.h"

namespace sparkd::test {
namespace {

// The parser asks for the keys of a list's entries only if there is an entry, so this recipe has one of each kind.
constexpr const char* kEverySection = R"(
model: org/m
builder: uv-venv
overrides: [{when: {tp: 1}, env: {A: b}}]
containers: [{host: a, image: i}]
layout: {placements: [{host: a}]}
distribution_config: {models: {entries: [{name: org/n}]}}
pre_exec: [{copy: a}, {command: b}]
)";

TEST(RecipeReference, NamesEveryKeyThatTheParserAccepts) {
  std::ifstream file(std::filesystem::canonical("/proc/self/exe").parent_path() / "../../docs/reference/recipes.md");
  const std::string page(std::istreambuf_iterator<char>(file), {});
  std::string code;
  re2::StringPiece rest(page);
  for (std::string span; RE2::FindAndConsume(&rest, "`+([^`]+)`+", &span);) code += span + " ";

  const core::Recipe recipe = must(core::parse_recipe(Request(kEverySection).bundle));
  EXPECT_THAT(recipe.keys.accepted, ::testing::IsSupersetOf({"command", "shm_size", "dest", "ranks", "venv_path"}));
  for (const std::string& key : recipe.keys.accepted)
    EXPECT_TRUE(RE2::PartialMatch(code, R"(\b)" + key + R"(\b)")) << key << " is not in docs/reference/recipes.md";
}

}  // namespace
}  // namespace sparkd::test
