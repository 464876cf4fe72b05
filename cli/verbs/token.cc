#include "cli/connection/local_cluster.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

struct TokenOptions : Options {
  Number ttl_s = duration("--ttl", "How long it is valid, such as 30m or 7d (default: 1h)");
  Number uses = number("--uses", "N", {1, 100'000}, "How many nodes may join with it (default: 8)");
  Flag json = json_flag();
};

Result<> token(const TokenOptions& options) {
  constexpr uint32_t kDefaultUses = 8;
  constexpr uint32_t kDefaultTtlSeconds = 3600;
  v1::TokenRequest request;
  request.set_ttl_seconds(options.ttl_s.value_or(kDefaultTtlSeconds));
  request.set_uses(options.uses.value_or(kDefaultUses));
  const Client client = TRY(find_controller());
  const v1::TokenReply reply = TRY(client.call(&Api::CreateToken, request));
  if (client.socket() == local_cluster_socket()) {
    warn("the one-node cluster listens on loopback alone; for more machines, run `sudo sparkd init`");
  }
  return print_result(reply, options.json, reply.token());
}

}  // namespace

Verb token_verb() {
  return {"token", "Print a token with which agents can join", token,
          "Whoever holds the token can add a node. On that node, run: sudo sparkd join TOKEN"};
}

}  // namespace sparkd::cli
