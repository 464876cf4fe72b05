#include "core/experiments/prompts.h"

#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using core::Strings;

TEST(Prompts, AnyFileGivesPromptsOrAnErrorWithARemedy) {
  const auto compile = [](const std::string& text) {
    Strings warnings;
    return core::compile_prompts(text, "p.yaml", [](const std::string& /*path*/) { return "a\r\nb"; }, warnings);
  };
  EXPECT_THAT(must(compile("- {file: f, prompt: c, details: x}")),
              AllOf(HasSubstr(R"("a\nb\n\nc")"), HasSubstr(R"([["x"]])")));
  EXPECT_THAT(must(compile("- {prompt: c, details: [010, 1.50, yes]}")), HasSubstr(R"([["010"],["1.50"],["yes"]])"));
  EXPECT_THAT(error_of(compile("- {prompt: c, details: [9,000]}")), HasSubstr("put it in quotes"));
  for_all([&] {
    const auto compiled = compile(text_from(
        {"prompts: ", "[", "]", "{", "}", "prompt: a", ",", "details: ", "x", "request: ", "\n", "file: ", ".nan"}));
    RC_ASSERT(compiled || !compiled.error().remedy.empty());
  });
}

}  // namespace
}  // namespace sparkd::test
