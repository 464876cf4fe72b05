#include "core/assets/baking.h"

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

StepTraits traits_of(const StepFiles& files, const std::string& packages = "a") {
  v1::RankSpec spec;
  for (const char* name : {"PACKAGES", "RANK"}) {
    v1::Variable& variable = *spec.add_env();
    variable.set_name(name);
    variable.set_value(packages);
  }
  spec.add_recipe_variables("PACKAGES");
  spec.mutable_sandbox()->add_mounts()->set_target("/data");
  return describe_step(v1::Step(), files, spec);
}

TEST(Baking, OnlyTheCodeThatAModRunsKeepsItOutOfAnImage) {
  EXPECT_EQ(traits_of({{"run.sh", "cp x \"$HF_HOME\""}}).outside, "HF_HOME");
  EXPECT_EQ(traits_of({{"run.sh", "cp x /data/y"}}).outside, "/data");
  EXPECT_EQ(traits_of({{"run.sh", "$PYTHON \"$DIR/fix.py\""}, {"fix.py", "snapshot_download(x)"}}).outside,
            "snapshot_download");
  EXPECT_EQ(traits_of({{"run.sh", "pip install $PACKAGES"}}, "/data/x.whl").outside, "/data");
  EXPECT_EQ(traits_of({{"run.sh", "# Not HF_HOME.\ncp envs.py /usr/lib/python3/vllm/data/ /database"},
                       {"envs.py", "HF_HOME"},
                       {"fix.patch", "HF_HOME"}})
                .outside,
            "");
}

TEST(Baking, AStepChangesWithTheRecipesVariablesThatItNames) {
  EXPECT_NE(traits_of({{"run.sh", "echo ${PACKAGES}"}}, "a").key, traits_of({{"run.sh", "echo ${PACKAGES}"}}, "b").key);
  const StepFiles others{{"run.sh", "echo $MY_PACKAGES $RANK"}};
  EXPECT_EQ(traits_of(others, "a").key, traits_of(others, "b").key);
}

}  // namespace
}  // namespace sparkd::test
