#include "cli/connect/access.h"

#include "cli/output/terminal.h"
#include "core/connect/target.h"
#include "core/text/url.h"
#include "platform/http_client.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

// The id keeps the key from going to whatever else has that address here.
Result<> check_gateway(const std::string& url, const std::string& id) {
  const platform::HttpReply reply = TRY(platform::http({.url = url + "/health", .timeout = std::chrono::seconds(3)}));
  if (reply.ok() && core::contains(reply.body, id)) return {};
  return fail("another server answers there");
}

std::string remedy_for(const v1::GatewayStatus& gateway, const core::Url& head) {
  const core::Url bound = core::parse_url(gateway.urls(0)).value_or(core::Url());
  if (bound.tls) return "give --url the name in the gateway's certificate, which this machine must trust";
  if (head.host.empty()) return "check `sparkd gateway`, and this machine's firewall";
  const std::string tunnel =
      fmt::format("ssh -fN{0} -L {1}:{2}:{1} {3}{4}{5}", head.port != 22 ? fmt::format(" -p {}", head.port) : "",
                  bound.port, bound.host, head.user, head.user.empty() ? "" : "@", head.host);
  const std::string opening = gateway.loopback_only()
                                  ? fmt::format("run `sudo sparkd init --gateway 0.0.0.0:{}` on the head", bound.port)
                                  : fmt::format("open port {} in the head's firewall", bound.port);
  return fmt::format("{}, or make a tunnel with `{}`; then run this again", opening, tunnel);
}

// Reads ssh://[USER@]HOST[:PORT]. The result is empty on the head.
core::Url head_of(const Client& client) {
  const std::string address = client.socket();
  if (!address.starts_with("ssh://")) return {};
  core::Url head = core::parse_url("http" + address.substr(3)).value_or(core::Url());
  if (!core::contains(address.substr(4), ":")) head.port = 22;
  return head;
}

Path key_file(const v1::ApiKey& key) {
  return platform::user_state_root() / "connect" / fmt::format("{}.{}.key", key.name(), key.created_unix_ms());
}

}  // namespace

Result<std::string> find_gateway(const Client& client, const v1::GatewayStatus& gateway, const std::string& given) {
  if (gateway.urls().empty()) return fail("there is no gateway: " + gateway.error(), "see `sparkd init --help`");
  if (!given.empty()) {
    const core::Url url = TRY(at("--url", core::parse_base_url(given)));
    std::string base = url.origin + url.path.substr(0, url.path.size() - (url.path.ends_with("/v1") ? 3 : 0));
    // The settings may be meant for another machine.
    if (const Result<> reached = check_gateway(base, gateway.id()); !reached)
      warn(fmt::format("from here, {} does not lead to the gateway: {}", base, reached.error().cause));
    return base;
  }
  const core::Url head = head_of(client);
  const core::Strings urls = core::candidate_urls(gateway, head.host);
  core::Strings failures;
  for (const std::string& url : urls) {
    const Result<> reached = check_gateway(url, gateway.id());
    if (reached) return url;
    failures.push_back(fmt::format("{}: {}", url, reached.error().cause));
  }
  Failure failure =
      fail(gateway.loopback_only() && !head.host.empty() ? "the gateway listens only on the head's loopback"
                                                         : "the gateway cannot be reached from this machine",
           remedy_for(gateway, head));
  failure.value().output = failures;
  return failure;
}

Result<v1::ApiKey> obtain_key(const Client& client, const v1::GatewayStatus& gateway, const std::string& name,
                              bool is_chosen) {
  std::string free = name;
  for (int number = 2;; ++number) {
    const auto taken = std::ranges::find(gateway.keys(), free, &v1::ApiKey::name);
    if (taken == gateway.keys().end()) break;
    v1::ApiKey key = *taken;
    key.set_key(platform::read_attribute(key_file(key)));
    if (key.key().ends_with(key.hint())) return key;
    if (is_chosen)
      return bad_input(
          fmt::format("the key {} was not made by `connect` on this machine, and sparkd stores only its hash", name),
          "give another name, and that key its limits with `sparkd key set`", "--key");
    free = fmt::format("{}-{}", name, number);
  }
  TRY(platform::make_folder(key_file({}).parent_path()));
  v1::ApiKey key = TRY(client.call(&Api::CreateKey, named<v1::ApiKey>(free)));
  TRY(platform::write_file_durably(key_file(key), key.key() + "\n"));
  note(fmt::format("Made the key {0}. `sparkd key revoke {0}` withdraws it.", key.name()));
  return key;
}

}  // namespace sparkd::cli
