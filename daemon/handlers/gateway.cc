#include "daemon/handlers/gateway.h"

#include "core/gateway/alias.h"
#include "core/model/names.h"
#include "platform/clock.h"
#include "platform/crypto.h"
#include "platform/http_client.h"

namespace sparkd::daemon {
namespace {

constexpr size_t kMaxAliasesOrKeys = 1000;

v1::GatewayStatus record_and_publish(State& state, GatewaySync& gateway, core::EventType type,
                                     const std::string& message) {
  state.record(type, "", message, v1::Event::INFO);
  gateway.publish();
  return gateway.status();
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

Result<v1::ApiKey> create_key(State& state, GatewaySync& gateway, const std::string& name) {
  auto& keys = gateway.config.keys;
  TRY(core::check_name(name, "key"));
  if (keys.contains(name))
    return bad_input(fmt::format("there is a key `{}` already", name),
                     fmt::format("give another name, or run `sparkd key revoke {}` first", name));
  if (keys.size() >= kMaxAliasesOrKeys)
    return bad_input(fmt::format("there are {} keys, which is the limit", kMaxAliasesOrKeys), "revoke one");
  // With 192 random bits, a fast hash is as safe as a slow one.
  const std::string secret = "sk-sparkd-" + platform::random_hex(24);
  v1::ApiKey key;
  key.set_name(name);
  key.set_hash(platform::sha256_hex(secret));
  key.set_hint(secret.substr(secret.size() - 4));
  key.set_created_unix_ms(platform::unix_ms());
  TRY(state.store().add_key(key));
  keys[name] = key;
  record_and_publish(state, gateway, core::EventType::kKey, fmt::format("the key {} is made", name));
  key.clear_hash();
  key.set_key(secret);
  return key;
}

Result<v1::GatewayStatus> revoke_key(State& state, GatewaySync& gateway, const std::string& name) {
  if (!gateway.config.keys.contains(name))
    return bad_input("there is no key of that name", "`sparkd key list` shows their names");
  TRY(state.store().remove_key(name));
  gateway.config.keys.erase(name);
  return record_and_publish(state, gateway, core::EventType::kKey, fmt::format("the key {} is revoked", name));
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
