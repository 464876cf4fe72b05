#include "daemon/gateway/auth.h"

#include "core/gateway/api.h"
#include "platform/crypto.h"

namespace sparkd::daemon {
namespace {

// A web page can make a browser send requests to loopback, or point a name of its own there. So without a key, a page
// of another site is let in only if the owner has named it: `*` does not count.
bool is_local(const platform::HttpHead& request, const core::Routes& routes) {
  const std::string_view origin = request.field("origin");
  return core::names_loopback(request.field("host")) &&
         (origin.empty() || (origin.starts_with("http://") && core::names_loopback(origin.substr(7))) ||
          (origin != "*" && core::has(routes.cors_origins, origin)));
}

}  // namespace

core::Strings keys_in(const platform::HttpHead& request) {
  core::Strings keys;
  const std::string_view authorization = request.field("authorization");
  if (core::lower(authorization.substr(0, 7)) == "bearer ") keys.emplace_back(core::trim(authorization.substr(7)));
  if (!request.field("x-api-key").empty()) keys.emplace_back(request.field("x-api-key"));
  return keys;
}

Result<std::shared_ptr<const core::Key>> authenticate(const platform::HttpHead& request, bool from_loopback,
                                                      const std::shared_ptr<const core::Routes>& routes) {
  if (routes->keys.empty() && from_loopback && is_local(request, *routes)) return std::make_shared<const core::Key>();
  const core::Strings keys = keys_in(request);
  for (const std::string& key : keys) {
    // Hashes are looked up, so the time that it takes says nothing about a key.
    if (const auto found = routes->keys.find(platform::sha256_hex(key)); found != routes->keys.end())
      return std::shared_ptr<const core::Key>(routes, &found->second);
  }
  if (routes->keys.empty() && from_loopback)
    return bad_input(
        "without a key, the gateway answers only to localhost, and to no web page of another site",
        "use 127.0.0.1 or a key from `sparkd key create NAME`, and name a page in the setting cors_origins");
  return bad_input(
      keys.empty() ? "the request has no API key as a bearer token" : "the API key is not one of this gateway's",
      "send one from `sparkd key create NAME` as `Authorization: Bearer KEY`, or as `x-api-key`");
}

std::string allowed_origin(const platform::HttpHead& request, const core::Routes& routes) {
  if (routes.cors_origins.empty()) return "";
  const std::string_view origin = request.field("origin");
  return core::has(routes.cors_origins, origin) || core::has(routes.cors_origins, "*") ? std::string(origin) : "";
}

platform::HttpFields preflight_fields(const platform::HttpHead& request) {
  return {{"access-control-allow-methods", "GET, POST"},
          {"access-control-allow-headers", std::string(request.field("access-control-request-headers"))},
          {"access-control-allow-private-network", "true"},
          {"access-control-max-age", "600"}};
}

}  // namespace sparkd::daemon
