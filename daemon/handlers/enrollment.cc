#include "daemon/handlers/enrollment.h"

#include <algorithm>

#include "core/model/join_token.h"
#include "core/model/names.h"
#include "daemon/control/addresses.h"
#include "platform/clock.h"
#include "platform/crypto.h"
#include "platform/state_folders.h"

namespace sparkd::daemon {
namespace {

Result<> check_token(const Store& store, const std::string& hash) {
  constexpr const char* kRemedy = "make a new one with `sparkd token` on the head";
  const std::optional<StoredToken> token = TRY(store.token(hash));
  if (!token) return fail("the join token is not one that this controller issued", kRemedy);
  if (token->expires_unix_ms <= platform::unix_ms()) return fail("the join token has expired", kRemedy);
  if (token->uses_left == 0) return fail("the join token is used up", kRemedy);
  return {};
}

Result<v1::JoinReply> certify(const Authority& authority, const std::string& id, const std::string& request) {
  v1::JoinReply reply;
  reply.set_node_id(id);
  reply.set_certificate(TRY(platform::issue_node_certificate(authority, request, id, authority.lifetime)));
  reply.set_renew_unix_ms(platform::unix_ms() + (std::chrono::milliseconds(authority.lifetime).count() * 2 / 3));
  return reply;
}

Result<> add_node(State& state, const v1::Node& node) {
  TRY(state.store().add_node(node));
  state.node(node.id()).node = node;
  state.record(core::EventType::kNodeJoined, node.name(), "the node has joined", v1::Event::INFO);
  return {};
}

}  // namespace

Result<platform::Credentials> load_authority(const Path& state_folder, bool must_exist) {
  const Path key_file = state_folder / platform::kAuthorityKeyFile;
  const Path certificate_file = state_folder / platform::kAuthorityFile;
  if (platform::exists(certificate_file)) {
    platform::Credentials authority;
    authority.key = TRY(platform::read_file(key_file));
    authority.certificate = TRY(platform::read_file(certificate_file));
    return authority;
  }
  if (must_exist) {
    return fail("the cluster's CA is missing, and its nodes trust no other", "restore ca.crt and ca.key from a backup",
                certificate_file);
  }
  platform::Credentials authority = TRY(platform::make_authority());
  TRY(platform::write_file_durably(key_file, authority.key));
  TRY(platform::write_file_durably(certificate_file, authority.certificate, 0644));
  return authority;
}

Result<v1::TokenReply> create_token(State& state, const Authority& authority, const platform::Endpoint& listen,
                                    const v1::TokenRequest& request) {
  if (request.ttl_seconds() == 0 || request.uses() == 0) {
    return bad_input("a token needs a lifetime and at least one use", "give --ttl and --uses values above zero");
  }
  core::JoinToken token{reachable_addresses(listen), listen.port};
  token.authority = TRY(platform::certificate_fingerprint(authority.certificate));
  token.secret = platform::random_hex(core::JoinToken::kSecretBytes);
  v1::TokenReply reply;
  reply.set_token(core::encode_token(token));
  reply.set_expires_unix_ms(platform::unix_ms() + (int64_t{1000} * request.ttl_seconds()));
  TRY(state.store().add_token({platform::sha256_hex(token.secret), reply.expires_unix_ms(), request.uses()}));
  state.record(core::EventType::kToken, "", "a join token is made for " + core::count_of(request.uses(), "node"),
               v1::Event::INFO);
  return reply;
}

Result<v1::JoinReply> enroll_node(State& state, const Authority& authority, const v1::JoinRequest& request) {
  v1::Node node;
  node.set_token_hash(platform::sha256_hex(request.secret()));
  node.set_key_fingerprint(TRY(platform::requested_key_fingerprint(request.certificate_request())));
  const auto& nodes = state.cluster().nodes;
  const auto namesake = std::ranges::find(nodes, request.name(), [](const auto& it) { return it.second.node.name(); });
  // A node that comes again with the same key and token has lost the first reply.
  const bool repeated = namesake != nodes.end() && namesake->second.node.key_fingerprint() == node.key_fingerprint() &&
                        namesake->second.node.token_hash() == node.token_hash();
  if (!repeated) {
    TRY(check_token(state.store(), node.token_hash()));
    TRY(core::check_name(request.name(), "node"));
    if (namesake != nodes.end()) {
      return fail(fmt::format("the cluster already has a node named {}", request.name()),
                  "give this one another --name, start it with the state folder that it joined with, or run `sparkd "
                  "node remove` first");
    }
  }
  node.set_id(repeated ? namesake->first : platform::random_hex(8));
  node.set_name(request.name());
  v1::JoinReply reply = TRY(certify(authority, node.id(), request.certificate_request()));
  if (!repeated) TRY(add_node(state, node));
  return reply;
}

Result<v1::JoinReply> renew_certificate(const State& state, const Authority& authority,
                                        const v1::RenewRequest& request) {
  if (state.cluster().node(request.node_id()).node.key_fingerprint() !=
      TRY(platform::requested_key_fingerprint(request.certificate_request())))
    return fail("no node of this cluster has that key", "delete the agent's state folder, and join again");
  return certify(authority, request.node_id(), request.certificate_request());
}

Error not_a_member() {
  return fail("this node is not a member of the cluster",
              "delete the agent's state folder, and join again with a token from `sparkd token`")
      .value();
}

Result<> reenroll_node(State& state, const std::string& id, const v1::Hello& hello) {
  if (!state.cluster().held || state.cluster().removed_nodes.contains(id))
    return fail("the cluster is not being restored, or has removed this node");
  TRY(core::check_name(hello.name(), "node"));
  v1::Node node;
  node.set_id(id);
  node.set_name(hello.name());
  node.set_key_fingerprint(TRY(platform::requested_key_fingerprint(hello.certificate_request())));
  return add_node(state, node);
}

}  // namespace sparkd::daemon
