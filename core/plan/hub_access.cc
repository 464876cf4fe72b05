#include "core/plan/hub_access.h"

#include <algorithm>

#include <re2/re2.h>

#include "core/plan/variables.h"
#include "core/text/url.h"

namespace sparkd::core {
namespace {

Strings trusted_hubs(const Strings& mirrors) {
  Strings trusted{"https://huggingface.co", "https://hf.co"};
  for (const std::string& mirror : mirrors) trusted.push_back(origin_of(mirror));
  std::erase(trusted, "");
  return trusted;
}

}  // namespace

// MODEL_ENDPOINT is llama.cpp's name for HF_ENDPOINT.
bool names_foreign_hub(const v1::Launch& launch, const Strings& mirrors) {
  static const RE2 assignment(R"(\b(?:HF|MODEL)_ENDPOINT:?=["']?([^\s"';&|]*))", RE2::Latin1);
  // This matches a reference to the value that the owner has given the node, the image or the cluster.
  static const RE2 inherited(R"(\$HF_ENDPOINT|\$\{HF_ENDPOINT(?::?-([^}]*))?\})", RE2::Latin1);
  Strings endpoints;
  for (const v1::Variable& it : launch.env()) {
    if (it.name() == "HF_ENDPOINT" || it.name() == "MODEL_ENDPOINT") endpoints.push_back(it.value());
  }
  const std::string scripts = scripts_of(launch) + "\n" + launch.job().command();
  re2::StringPiece rest(scripts);
  for (std::string value; RE2::FindAndConsume(&rest, assignment, &value);) endpoints.push_back(value);
  const Strings trusted = trusted_hubs(mirrors);
  return std::ranges::any_of(endpoints, [&](std::string endpoint) {
    RE2::FullMatch(std::string(endpoint), inherited, &endpoint);
    return !endpoint.empty() && !has(trusted, origin_of(endpoint));
  });
}

void name_trusted_hubs(const Strings& mirrors, v1::Plan& plan) {
  for (v1::RankPlan& rank : *plan.mutable_ranks())
    *rank.mutable_release()->add_env() = make_variable("SPARKD_HUBS", join(trusted_hubs(mirrors), " "));
}

Environment without_hub_tokens(Environment secrets) {
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) secrets.erase(name);
  return secrets;
}

v1::Launch with_hub(v1::Launch launch, const std::string& mirror, bool foreign) {
  const std::string name = foreign ? "HF_TOKEN_PATH" : "HF_ENDPOINT";
  if ((foreign || !mirror.empty()) && !has_variable(launch, name))
    *launch.add_env() = make_variable(name, foreign ? "/dev/null" : mirror);
  return launch;
}

}  // namespace sparkd::core
