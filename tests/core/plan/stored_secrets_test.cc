#include "core/plan/stored_secrets.h"

#include "core/model/secrets.h"
#include "tests/support/plans.h"

namespace sparkd::test {
namespace {

using namespace core;

const char* const kRecipe = "model: org/m\ncontainer: i\ncommand: vllm serve {model}\n";

TEST(StoredSecrets, AnEngineGetsThoseThatItsRecipeNames) {
  const v1::Launch launch = Request(kRecipe + std::string("env: {A_KEY: $MINE, B_TOKEN: $ABSENT_TOKEN}\n")).launch();
  const Environment secrets{{"HF_TOKEN", "hub"}, {"MINE", "mine"}, {"OTHER", "other"}};
  const v1::Launch filled = with_secrets(launch, secrets);
  Environment given;
  for (const v1::Variable& it : filled.env()) {
    if (it.secret() && !it.expand()) given[it.name()] = it.value();
  }
  EXPECT_EQ(given, (Environment{{"A_KEY", "mine"}, {"HF_TOKEN", "hub"}}));
  EXPECT_THAT(missing_secrets(launch, secrets), ElementsAre(HasSubstr("sparkd secret set ABSENT_TOKEN")));
}

TEST(StoredSecrets, AHookNamesOneToo) {
  v1::Launch launch = Request(kRecipe).launch();
  EXPECT_FALSE(names_secret(launch, "MINE"));
  launch.add_after()->set_text("notify $MINE");
  EXPECT_TRUE(names_secret(launch, "MINE"));
}

TEST(StoredSecrets, AreMaskedWholeInAnyOrderAndLineByLine) {
  const Masker mask(Strings{"abcd1234", "abcd1234-tail", "first\nsecond"});
  EXPECT_EQ(mask(std::string("abcd1234-tail second")), "*** ***");
}

}  // namespace
}  // namespace sparkd::test
