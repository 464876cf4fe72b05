#include "core/recipe/template.h"

#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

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
