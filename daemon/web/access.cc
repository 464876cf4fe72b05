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

bool may_read(const platform::WebRequest& request, const std::string& token) {
  if (request.from_loopback && core::names_loopback(request.host)) return true;
  const core::Strings words = core::words_of(request.authorization);
  // Hashes are compared, so the time that it takes says nothing about the token.
  return words.size() == 2 && core::lower(words[0]) == "bearer" &&
         platform::sha256_hex(words[1]) == platform::sha256_hex(token);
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
