#include "cli/connection/find.h"
#include "cli/replicas.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

Verb starting_verb(const char* name, const char* summary,
                   Result<v1::IntentReply> (Client::*request)(const std::string&) const) {
  const auto run = [request](const Arguments& arguments) -> Result<> {
    const Client client = TRY(find_controller(LocalCluster::kResume));
    const auto ask = [&](const std::string& replica) -> Result<v1::IntentReply> {
      v1::IntentReply intent = TRY((client.*request)(replica));
      if (arguments.has("--now")) TRY(client.end_drain(replica));
      return intent;
    };
    const core::Strings names = with_replicas(TRY(client.status()), arguments.text("NAME"));
    print_outcomes(TRY(start_each(client, names, arguments.has("--detach"), ask)), arguments.json());
    return {};
  };
  return {name,
          summary,
          {deployment_name(), detach_flag(), json_flag()},
          run,
          "Runs what was stored, without reading the recipe or the mods again. For that, use `sparkd run`."};
}

}  // namespace

Verb start_verb() {
  return starting_verb("start", "Start a stopped or failed deployment again", &Client::start);
}

Verb restart_verb() {
  Verb verb = starting_verb("restart", "Stop a deployment's ranks and start them again", &Client::restart);
  verb.parameters.push_back(now_flag());
  return verb;
}

}  // namespace sparkd::cli
