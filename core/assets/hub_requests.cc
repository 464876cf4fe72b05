#include "core/assets/hub_requests.h"

#include <re2/re2.h>

#include "core/assets/listing.h"

namespace sparkd::core {

Failure explain_refusal(const HubRefusal& refusal) {
  const std::string& repository = refusal.repository;
  const bool own = !refusal.host.empty();
  const std::string code = own ? refusal.code : "";
  const std::string said = refusal.message.empty() ? "" : fmt::format(" ({:.300})", refusal.message);
  const bool has_token = refusal.token_remedy.empty();
  const std::string about_token = has_token ? "check that HF_TOKEN is valid and may read it" : refusal.token_remedy;
  if (code == "GatedRepo")
    return fail(repository + " is a gated model" + said,
                fmt::format("accept its terms at {}/{}, and {}", refusal.host, repository, about_token));
  if (code == "RevisionNotFound") return bad_input(repository + " has no such revision", "check `model_revision`");
  if (code == "EntryNotFound") return bad_input("the Hub has no such file" + said, "try again with --pull");
  if (code == "RepoNotFound" || (own && refusal.status == 401))
    return bad_input(fmt::format("the Hub has no model {}, or it is private{}", repository, said),
                     "check its name, and if it is private, " + about_token);
  if (refusal.status == kTooManyRequests)
    return unavailable("the Hub limits the rate of our requests",
                       has_token ? "try again later" : "a token raises the limit: " + refusal.token_remedy);
  if (!code.empty() && refusal.status / 100 == 4)
    return fail(fmt::format("the Hub refuses {}: {}{}", repository, code, said), about_token);
  return unavailable(fmt::format("{} answers HTTP {} for {}{}", own ? refusal.host : "the Hub's file server",
                                 refusal.status, repository, said),
                     "check the model's name, the token, HF_ENDPOINT and any proxy");
}

std::string repository_in(const std::string& path) {
  static const RE2 form("^(?:/api/models)?/([^/?]+/[^/?]+)");
  std::string repository;
  RE2::PartialMatch(path, form, &repository);
  return repository;
}

std::vector<std::string> headers_for_start(const std::string& path, uint64_t most_bytes) {
  return is_weights(path) ? Strings{fmt::format("Range: bytes=0-{}", most_bytes - 1)} : Strings();
}

std::string next_path(const std::string& link) {
  const std::string url = next_page(link);
  return url.substr(std::min(url.find("/api/models/"), url.size()));
}

}  // namespace sparkd::core
