#include "core/recipe/recipe.h"

#include "core/recipe/template.h"
#include "core/recipe/yaml.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

std::string printed(const std::string& yaml) {
  return python_text(*must(parse_yaml("key: " + yaml, "r.yaml")).find("key"));
}

TEST(Yaml, PrintsValuesAsPythonDoes) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"yes", "True"},
      {"Off", "False"},
      {"TRUE", "True"},
      {"tRue", "tRue"},
      {"y", "y"},
      {"'on'", "on"},
      {"~", "None"},
      {"", "None"},
      {"0.80", "0.8"},
      {".5", "0.5"},
      {"1.", "1.0"},
      {"0.00001", "1e-05"},
      {"1.0e+5", "100000.0"},
      {"1.0e+16", "1e+16"},
      {"1e5", "1e5"},
      {"010", "8"},
      {"08", "08"},
      {"0x1f", "31"},
      {"0b11", "3"},
      {"1_000", "1000"},
      {"12:30", "750"},
      {"-7", "-7"},
      {"8000:8000", "8000:8000"},
      {"0.0.0.0", "0.0.0.0"},
      {"12.1a", "12.1a"},
      {"[a, 1]", "['a', 1]"},
      {"{a: true, b: \"it's\"}", "{'a': True, 'b': \"it's\"}"}};
  for (const auto& [yaml, expected] : cases) EXPECT_EQ(printed(yaml), expected) << yaml;
}

TEST(Yaml, ResolvesAliasesMergesAndRepeatedKeys) {
  const Value root = must(parse_yaml("base: &b {x: 1, y: 2}\nderived:\n  y: 3\n  <<: *b\nk: 1\nk: 2\n", "r.yaml"));
  EXPECT_EQ(python_text(*root.find("derived")), "{'y': 3, 'x': 1}");
  EXPECT_EQ(root.find("k")->text, "2");
  EXPECT_EQ(root.find("k")->line, 6);
}

TEST(Yaml, ReadsFilesAsEditorsSaveThem) {
  const auto utf16 = [](const std::string& ascii) {
    std::string bytes = "\xff\xfe";
    for (const char letter : ascii) bytes += std::string{letter, '\0'};
    return bytes;
  };
  for (const std::string& text : {std::string("\xef\xbb\xbf") + "a: |\r\n  x \\\r\n  y\r\n",
                                  utf16("a: |\r\n  x \\\r\n  y\r\n"), std::string("---\na: |\r  x \\\r  y")}) {
    EXPECT_EQ(must(parse_yaml(text, "r.yaml")).find("a")->text, "x \\\ny\n");
  }
}

TEST(Yaml, NamesTheLineOfAFault) {
  EXPECT_THAT(error_of(parse_yaml("a: 1\nb: [1, 2\n", "r.yaml")), HasSubstr("r.yaml:2: bad YAML"));
  EXPECT_THAT(error_of(parse_yaml("a: 1\nb: \"open\n", "r.yaml")),
              HasSubstr("r.yaml:2: bad YAML: a quote is never closed"));
  EXPECT_THAT(error_of(parse_yaml("a:\n\tb: 1\n", "r.yaml")), HasSubstr("r.yaml:2: the line is indented with a tab"));
  EXPECT_THAT(error_of(parse_yaml("a: 1\nb: caf\xe9\n", "r.yaml")), HasSubstr("r.yaml:2: byte 0xe9"));
  EXPECT_THAT(error_of(parse_yaml("a: 1\n---\nb: 2\n", "r.yaml")), HasSubstr("r.yaml:3"));
}

TEST(Yaml, RefusesWhatWouldExhaustMemory) {
  std::string bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int level = 1; level < 20; ++level)
    bomb += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}]\n", level, level - 1);
  EXPECT_THAT(error_of(parse_yaml(bomb, "r.yaml")), HasSubstr("too large"));
  EXPECT_THAT(error_of(parse_yaml("a: " + std::string(5000, '['), "r.yaml")), HasSubstr("nested more than"));
  EXPECT_THAT(error_of(parse_yaml("a: &a [*a]", "r.yaml")), HasSubstr("the value that holds it"));
  EXPECT_THAT(error_of(parse_yaml(std::string(kMaxYamlBytes + 1, ' '), "r.yaml")), HasSubstr("256 KiB"));
}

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

TEST(Template, FillsPlaceholdersAndLeavesJsonAlone) {
  const std::vector<std::pair<std::string, std::string>> cases{{"{u}", "x2"},
                                                               {"${n} $n", "${n} $n"},
                                                               {R"({"a":{"b":1}})", R"({"a":{"b":1}})"},
                                                               {R"({{"a":1}})", R"({"a":1})"},
                                                               {R"({{"a":{n}}})", R"({"a":2})"},
                                                               {R"({"a":{n}})", R"({"a":2})"},
                                                               {"{{n}}", "{n}"},
                                                               {"${{HOME}}", "${HOME}"},
                                                               {"{} { {", "{} { {"}};
  for (const auto& [text, expected] : cases) {
    const Rendered rendered = must(render(text, {{"n", "2"}, {"u", "x{n}"}}));
    EXPECT_EQ(rendered.text, expected);
    EXPECT_TRUE(rendered.gaps.empty()) << text;
  }
}

TEST(Template, RefusesValuesThatNeverEnd) {
  EXPECT_THAT(error_of(render("{a}", {{"a", "{b}"}, {"b", "x{a}"}})), HasSubstr("a -> b -> a"));
  std::map<std::string, std::string> growing{{"v9", "xxxxxxxx"}};
  for (int level = 0; level < 9; ++level)
    growing[fmt::format("v{}", level)] = fmt::format("{{v{0}}}{{v{0}}}{{v{0}}}{{v{0}}}", level + 1);
  EXPECT_THAT(error_of(render("{v0}", growing)), HasSubstr("longer than the limit"));
}

TEST(Template, DoublingEveryBraceGivesTheTextBack) {
  for_all([] {
    const std::string text = "{" + text_from({"{", "}", "n", "$", "\"", " ", "-"});
    RC_ASSERT(must(render(replace_all(replace_all(text, "{", "{{"), "}", "}}"), {{"n", "2"}})).text == text);
  });
}

}  // namespace
}  // namespace sparkd::test
