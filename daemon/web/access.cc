#include "daemon/web/access.h"

#include <re2/re2.h>

#include "core/gateway/api.h"
#include "core/text/ipv4.h"
#include "core/text/text.h"
#include "platform/crypto.h"
#include "platform/state_folders.h"

namespace sparkd::daemon {

Result<std::string> load_http_token(const Path& state_folder) {
  static const RE2 sound(R"([\w.~-]{16,256})");
  const Path file = state_folder / platform::kWebTokenFile;
  if (!platform::exists(file)) TRY(platform::write_file_durably(file, "v1." + platform::random_hex(16) + "\n"));
  std::string token(core::trim(TRY(platform::read_file(file))));
  if (!RE2::FullMatch(token, sound))
    return fail("a token has 16 to 256 letters, digits, dots, dashes or underscores",
                "delete the file to get a new one", file);
  return token;
}

std::string bearer_of(const platform::WebRequest& request) {
  const core::Strings words = core::words_of(request.authorization);
  return words.size() == 2 && core::lower(words[0]) == "bearer" ? words[1] : "";
}

bool may_read(const platform::WebRequest& request, const std::string& token) {
  // Hashes are compared, so the time that it takes says nothing about the token.
  return (request.from_loopback && core::names_loopback(request.host)) ||
         platform::sha256_hex(bearer_of(request)) == platform::sha256_hex(token);
}

Result<> check_session_route(const platform::WebRequest& request, const std::string& origin) {
  if (!request.over_tls && !request.from_loopback)
    return fail("a session from another machine needs TLS or a tunnel",
                "use an SSH tunnel, or run `sudo sparkd init --https 0.0.0.0:9443` on the head");
  // Whoever owns a name can point it at this machine. An address cannot be pointed elsewhere.
  const std::string host = core::lower(request.host);
  const bool is_own_host =
      core::names_loopback(host) || (request.over_tls && platform::is_ipv4(host.substr(0, host.find(':'))));
  if (!is_own_host && "https://" + host != origin)
    return fail(fmt::format("the session is not for the host name {:.100}", host),
                "if that name is yours, `sparkd page --url https://NAME` prints a link for it");
  const std::string own = (request.over_tls ? "https://" : "http://") + host;
  const bool is_own_origin =
      request.origin.empty() || request.origin == origin || (is_own_host && request.origin == own);
  if (!is_own_origin || !core::has(std::array{"", "same-origin", "none"}, request.fetch_site))
    return fail("the request comes from another site", "use the console's own page");
  return {};
}

core::Strings sign_in_origins(const WebListeners& listeners, const std::vector<platform::LocalAddress>& addresses,
                              const std::string& given) {
  if (!given.empty()) return {given};
  core::Strings origins;
  if (const std::string host = reachable_hosts(listeners.http, addresses).front(); core::is_loopback(host))
    origins.push_back(fmt::format("http://{}:{}", host, listeners.http.port));
  if (!listeners.https) return origins;
  for (const std::string& host : reachable_hosts(*listeners.https, addresses)) {
    if (!core::is_loopback(host) || core::is_loopback(listeners.https->host))
      origins.push_back(fmt::format("https://{}:{}", host, listeners.https->port));
  }
  return origins;
}

core::Strings reachable_hosts(const platform::Endpoint& bound, const std::vector<platform::LocalAddress>& addresses) {
  const bool everywhere = bound.host == "0.0.0.0";
  core::Strings hosts{everywhere ? "127.0.0.1" : bound.host};
  for (const platform::LocalAddress& address : addresses) {
    if (everywhere && address.up && !core::is_loopback(address.ip)) hosts.push_back(address.ip);
  }
  return hosts;
}

v1::WebAccess describe_access(const platform::Endpoint& bound, const std::vector<platform::LocalAddress>& addresses,
                              const std::string& token) {
  const core::Strings hosts = reachable_hosts(bound, addresses);
  v1::WebAccess access;
  for (const std::string& host : hosts)
    access.add_urls(fmt::format("http://{}:{}/{}", host, bound.port, core::is_loopback(host) ? "" : "#token=" + token));
  access.set_address(fmt::format("{}:{}", hosts.front(), bound.port));
  access.set_token(token);
  access.set_loopback_only(core::is_loopback(bound.host));
  return access;
}

}  // namespace sparkd::daemon
