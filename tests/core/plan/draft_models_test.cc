#include "core/plan/draft_models.h"

#include "core/assets/asset.h"
#include "tests/support/plans.h"

namespace sparkd::test {
namespace {

using namespace core;

Strings fetched(const std::string& rest) {
  Strings names;
  for (const v1::FetchRequest errand =
           fetch_request_of(Request("model: a/main\ncontainer: i\n" + rest).plan().ranks(0).spec(), "");
       const v1::Asset& it : errand.assets()) {
    if (it.has_model())
      names.push_back(name_of(it) + (it.model().revision().empty() ? "" : "@" + it.model().revision()));
  }
  return names;
}

TEST(FetchRequests, HoldDraftModelsHoweverTheyAreNamed) {
  for (const char* rest :
       {R"(command: "vllm serve {model} --speculative-config '{\"method\": \"a/b\", \"model\": \"a/draft\"}'")",
        "command: vllm serve {model} --speculative_config.model=a/draft",
        "defaults: {speculative_config: {model: a/draft, num_speculative_tokens: 3}}",
        "runtime: sglang\ndefaults: {speculative_draft_model_path: a/draft}",
        "env: {DRAFT_MODEL: a/draft}\ncommand: vllm serve {model} --speculative-model $DRAFT_MODEL"})
    EXPECT_THAT(fetched(rest), ElementsAre("a/main", "a/draft")) << rest;
  EXPECT_THAT(fetched("command: vllm serve {model} --draft-model a/d --speculative-draft-model-revision v2"),
              ElementsAre("a/main", "a/d@v2"));
  EXPECT_THAT(fetched("command: vllm serve {model} --draft-model /models/d --chat-template mods/t"),
              ElementsAre("a/main"));
}

TEST(FetchRequests, LeaveOutWhatTheEngineKeepsElsewhere) {
  for (const char* rest : {"env: {HF_HOME: /data}", "command: vllm serve {model} --download-dir /data",
                           "distribution_config: {models: {enabled: false}}"})
    EXPECT_THAT(fetched(rest), IsEmpty()) << rest;
  EXPECT_THAT(fetched("env: {HF_HOME: /cache/huggingface}"), ElementsAre("a/main"));
}

}  // namespace
}  // namespace sparkd::test
