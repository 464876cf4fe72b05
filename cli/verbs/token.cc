#include "cli/connection/find.h"
#include "cli/connection/local_cluster.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

Result<> token(const Arguments& arguments) {
  constexpr uint32_t kUsualUses = 8;
  v1::TokenRequest request;
  request.set_ttl_seconds(TRY(at("--ttl", parse_lifetime(arguments.text("--ttl", "1h")))));
  request.set_uses(TRY(arguments.number("--uses", 1, 100'000)).value_or(kUsualUses));
  const Client client = TRY(find_controller());
  const v1::TokenReply reply = TRY(client.create_token(request));
  if (client.socket() == local_cluster_socket()) {
    warn("the one-node cluster listens on loopback alone; for more machines, run `sudo sparkd init`");
  }
  if (arguments.json()) {
    print_json(reply);
  } else {
    print(reply.token());
  }
  return {};
}

}  // namespace

Result<uint32_t> parse_lifetime(std::string text) {
  constexpr int64_t kDay = 86400;
  const std::map<char, int64_t> units{{'s', 1}, {'m', 60}, {'h', 3600}, {'d', kDay}};
  int64_t unit = 1;
  if (!text.empty() && units.contains(text.back())) {
    unit = units.at(text.back());
    text.pop_back();
  }
  const int64_t count = core::to_integer(text).value_or(0);
  if (count < 1 || count > 365 * kDay / unit)
    return bad_input("this is not a time from a second to a year", "write it like 90s, 30m, 12h or 7d");
  return static_cast<uint32_t>(count * unit);
}

Verb token_verb() {
  return {"token",
          "Print a token with which agents can join",
          {{"--ttl", "TIME", "How long it is valid, such as 30m or 7d (default: 1h)"},
           {"--uses", "N", "How many nodes may join with it (default: 8)"},
           json_flag()},
          token,
          "Whoever holds the token can add a node. On that node, run: sudo sparkd join TOKEN"};
}

}  // namespace sparkd::cli
