#include "core/plan/hub_access.h"

#include "tests/support/plans.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(HubAccess, OnlyTheHubAndTheOwnersMirrorsAreTrusted) {
  const auto is_foreign = [](const std::string& recipe) {
    return names_foreign_hub(Request("container: x\n" + recipe).launch(), {"http://mirror:81/path", ""});
  };
  const std::string serves = "command: vllm serve m\n";
  for (const char* url :
       {"https://huggingface.co/", "http://MIRROR:81", "$HF_ENDPOINT", "${HF_ENDPOINT:-https://hf.co}"})
    EXPECT_FALSE(is_foreign(fmt::format("{}env: {{HF_ENDPOINT: '{}'}}", serves, url))) << url;
  for (const char* url : {"http://huggingface.co", "https://huggingface.co.example", "https://huggingface.co@example",
                          "http://mirror:82", "$OTHER", "${HF_ENDPOINT:-https://example}", "example"})
    EXPECT_TRUE(is_foreign(fmt::format("{}env: {{HF_ENDPOINT: '{}'}}", serves, url))) << url;
  EXPECT_TRUE(is_foreign("command: HF_ENDPOINT=https://example vllm serve m"));
  EXPECT_TRUE(is_foreign("command: export MODEL_ENDPOINT='https://example'; llama-server -hf a/b"));
}

}  // namespace
}  // namespace sparkd::test
