#include "cli/connection/find.h"
#include "cli/verbs/verbs.h"
#include "cli/waiting.h"

namespace sparkd::cli {
namespace {

Verb starting_verb(const char* name, const char* summary,
                   Result<v1::IntentReply> (Client::*request)(const std::string&) const) {
  const auto run = [request](const Arguments& arguments) -> Result<> {
    const Client client = TRY(find_controller(LocalCluster::kResume));
    const std::string deployment = arguments.text("NAME");
    const v1::IntentReply intent = TRY((client.*request)(deployment));
    print_outcome(TRY(see_start_through(client, deployment, intent, arguments.has("--detach"))), intent,
                  arguments.json());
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
  return starting_verb("restart", "Stop a deployment's ranks and start them again", &Client::restart);
}

}  // namespace sparkd::cli
