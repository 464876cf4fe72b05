#include "core/connect/target.h"

#include "core/gateway/routes.h"
#include "core/text/ipv4.h"

namespace sparkd::core {
namespace {

using Offered = v1::GatewayStatus::Model;

NamedModels names_of(const v1::GatewayStatus& gateway) {
  NamedModels names;
  for (const Offered& it : gateway.models())
    names[it.name()].route = it.deployment().empty() ? kOwnRoute : it.deployment();
  return names;
}

Result<std::string> usual_model(const v1::GatewayStatus& gateway) {
  const auto fallback = std::ranges::find(gateway.aliases(), "*", &v1::Alias::name);
  if (fallback != gateway.aliases().end()) return fallback->url().empty() ? fallback->model() : "default";
  Strings names;
  for (const Offered& it : gateway.models()) {
    const bool is_route = it.kind() == "deployment" || (it.deployment().empty() && !is_pattern(it.name()));
    if (is_route && it.state() != "down" && (it.capabilities().empty() || has(it.capabilities(), "completion")))
      names.push_back(it.name());
  }
  if (names.size() == 1) return names.front();
  if (names.empty()) return fail("no model that can chat is running", "start one with `sparkd run RECIPE`");
  return bad_input("there are several models: " + join(names, ", "), "name one after the client");
}

}  // namespace

bool allows(const v1::GatewayStatus& gateway, const Strings& listed, const std::string& name) {
  const NamedModels names = names_of(gateway);
  const auto* found = find_model(names, name);
  return found != nullptr && Key{.models = listed}.allows(*found);
}

Result<Offered> choose_model(const v1::GatewayStatus& gateway, const std::string& name) {
  const std::string wanted = name.empty() ? TRY(usual_model(gateway)) : name;
  if (is_pattern(wanted)) return bad_input("a client needs a name, and not a pattern", "give a name that it matches");
  const Routes routes{.models = names_of(gateway)};
  const auto* found = find_model(routes.models, wanted);
  if (found == nullptr || printable(wanted) != wanted || contains(wanted, "\n")) {
    Error error = unknown_model(routes, {}, wanted);
    error.remedy = replace_all(error.remedy, "/v1/models", "`sparkd gateway`");
    return Failure(error);
  }
  Offered model = *std::ranges::find(gateway.models(), found->first, &Offered::name);
  model.set_name(wanted);
  return model;
}

Strings candidate_urls(const v1::GatewayStatus& gateway, const std::string& ssh_host) {
  Strings urls;
  for (const std::string& url : gateway.urls()) urls.push_back(origin_of(url));
  if (ssh_host.empty() || urls.empty()) return urls;
  const Url first = parse_url(urls.front()).value_or(Url());
  const auto at_host = [&](const std::string& host) {
    return fmt::format("{}://{}:{}", first.tls ? "https" : "http", host, first.port);
  };
  std::erase_if(urls, [](const std::string& it) { return is_loopback(parse_url(it).value_or(Url()).host); });
  if (!gateway.loopback_only()) urls.insert(urls.begin(), at_host(ssh_host));
  urls.push_back(at_host("127.0.0.1"));
  return urls;
}

}  // namespace sparkd::core
