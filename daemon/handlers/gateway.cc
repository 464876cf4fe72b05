#include "daemon/handlers/gateway.h"

#include <thread>

#include "core/gateway/alias.h"
#include "platform/clock.h"
#include "platform/crypto.h"
#include "platform/http_client.h"
#include "platform/log.h"

namespace sparkd::daemon {
namespace {

constexpr size_t kMaxAliasesOrKeys = 1000;

v1::GatewayStatus record_and_publish(State& state, GatewaySync& gateway, core::EventType type,
                                     const std::string& message) {
  state.record(type, "", message, v1::Event::INFO);
  gateway.publish();
  return gateway.status();
}

v1::ApiKey with_rights_of(const v1::ApiKey& wanted, v1::ApiKey key) {
  key.set_priority(wanted.priority());
  key.set_max_concurrent(wanted.max_concurrent());
  *key.mutable_models() = wanted.models();
  return key;
}

Failure no_such_key() {
  return bad_input("there is no key of that name", "`sparkd key list` shows their names");
}

// What is stored can be read on a full disk too, so a failure is only logged.
void save_requests(GatewaySync& gateway) {
  if (const Result<> saved = gateway.request_log.save(); !saved)
    platform::log_warning("the latest requests are not stored yet: {}", saved.error().cause);
}

}  // namespace

Result<v1::GatewayStatus> set_alias(State& state, GatewaySync& gateway, const v1::Alias& alias) {
  auto& aliases = gateway.config.aliases;
  TRY(core::check_alias(alias));
  if (aliases.size() >= kMaxAliasesOrKeys && !aliases.contains(alias.name()))
    return bad_input(fmt::format("there are {} aliases, which is the limit", kMaxAliasesOrKeys), "remove one");
  TRY(state.store().set_alias(alias));
  aliases[alias.name()] = alias;
  return record_and_publish(
      state, gateway, core::EventType::kAlias,
      fmt::format("the alias {} stands for {}", alias.name(), alias.url().empty() ? alias.model() : alias.url()));
}

Result<v1::GatewayStatus> remove_alias(State& state, GatewaySync& gateway, const std::string& name) {
  if (!gateway.config.aliases.contains(name))
    return bad_input(fmt::format("there is no alias `{}`", name), "`sparkd alias list` shows them");
  TRY(state.store().remove_alias(name));
  gateway.config.aliases.erase(name);
  return record_and_publish(state, gateway, core::EventType::kAlias, fmt::format("the alias {} is removed", name));
}

Result<v1::ApiKey> create_key(State& state, GatewaySync& gateway, const v1::ApiKey& wanted) {
  auto& keys = gateway.config.keys;
  const std::string& name = wanted.name();
  TRY(core::check_key(wanted));
  if (keys.contains(name))
    return bad_input(fmt::format("there is a key `{}` already", name),
                     fmt::format("give another name, or run `sparkd key revoke {}` first", name));
  if (keys.size() >= kMaxAliasesOrKeys)
    return bad_input(fmt::format("there are {} keys, which is the limit", kMaxAliasesOrKeys), "revoke one");
  // With 192 random bits, a fast hash is as safe as a slow one.
  const std::string secret = "sk-sparkd-" + platform::random_hex(24);
  v1::ApiKey key = with_rights_of(wanted, {});
  key.set_name(name);
  key.set_hash(platform::sha256_hex(secret));
  key.set_hint(secret.substr(secret.size() - 4));
  key.set_created_unix_ms(platform::unix_ms());
  TRY(state.store().set_key(key));
  keys[name] = key;
  record_and_publish(state, gateway, core::EventType::kKey, fmt::format("the key {} is made", name));
  key.clear_hash();
  key.set_key(secret);
  return key;
}

Result<v1::GatewayStatus> set_key(State& state, GatewaySync& gateway, const v1::ApiKey& wanted) {
  const auto known = gateway.config.keys.find(wanted.name());
  if (known == gateway.config.keys.end()) return no_such_key();
  TRY(core::check_key(wanted));
  const v1::ApiKey key = with_rights_of(wanted, known->second);
  TRY(state.store().set_key(key));
  known->second = key;
  return record_and_publish(state, gateway, core::EventType::kKey, fmt::format("the key {} is changed", key.name()));
}

Result<v1::GatewayStatus> revoke_key(State& state, GatewaySync& gateway, const std::string& name) {
  if (!gateway.config.keys.contains(name)) return no_such_key();
  TRY(state.store().remove_key(name));
  gateway.config.keys.erase(name);
  return record_and_publish(state, gateway, core::EventType::kKey, fmt::format("the key {} is revoked", name));
}

Result<v1::UsageRows> report_usage(OnLoop<GatewaySync> gateway, const Path& state_folder, const v1::UsageQuery& query) {
  gateway.call(save_requests);
  return TRY(Store::open_read_only(state_folder)).usage(query);
}

Result<> stream_requests(OnLoop<GatewaySync> gateway, const Path& state_folder, v1::RequestsQuery query,
                         const std::function<bool(const v1::RequestEntries&)>& write) {
  gateway.call(save_requests);
  const Store store = TRY(Store::open_read_only(state_folder));
  for (uint64_t last = 0;; query.set_limit(core::kRequestsKept)) {
    const v1::RequestEntries entries = TRY(store.requests(query, last));
    if (!entries.requests().empty()) last = entries.requests().rbegin()->id();
    if (!write(entries) || !query.follow()) return {};
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
  }
}

Result<> relay_chat(const ChatEndpoint& endpoint, const std::string& body,
                    const std::function<bool(std::string_view)>& write) {
  const Result<platform::HttpReply> reply = platform::http({.method = "POST",
                                                            .url = endpoint.url,
                                                            .headers = {"Authorization: Bearer " + endpoint.key},
                                                            .body = body,
                                                            .on_data = write});
  if (!reply) return fail("the reply broke off", "see `sparkd events`");
  if (reply->ok()) return {};
  if (reply->status == 404) return bad_input(core::message_in(reply->body), "`sparkd gateway` shows the models");
  return fail(core::message_in(reply->body), "see `sparkd status`");
}

}  // namespace sparkd::daemon
