// `history` lists a deployment's revisions, and `rollback` returns to one.
#include "cli/progress/replicas.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

struct RollbackOptions : DeploymentOptions {
  Number revision =
      number("REVISION", "", kRevisions, "Its number in `sparkd history` (default: the other one that served last)");
  Flag detach = detach_flag();
};

std::string heading(const v1::History::Entry& entry) {
  const v1::Outcome& outcome = entry.outcome();
  core::Strings facts;
  if (entry.serving() || entry.current()) facts.emplace_back(entry.serving() ? "serving" : "current");
  if (outcome.ready_unix_ms() > 0) facts.push_back("started in " + duration_text(outcome.start_seconds()));
  if (!outcome.failure().empty()) facts.push_back("failed: " + outcome.failure());
  return fmt::format("revision {}  {}  {}", entry.number(), local_time(entry.created_unix_ms()),
                     facts.empty() ? "never ready" : core::join(facts, ", "));
}

Result<> history(const DeploymentOptions& options) {
  const v1::History history = TRY(TRY(find_controller()).history(options.name));
  if (options.json) return print_json_result(history);
  for (const v1::History::Entry& entry : history.revisions()) {
    print(heading(entry));
    const v1::Launch& launch = entry.launch();
    if (&entry == &history.revisions(0))
      print(fmt::format("    {} on {}{}", launch.model(), core::count_of(launch.node_count(), "node"),
                        launch.sandbox().image().empty() ? "" : ", in " + launch.sandbox().image()));
    for (const std::string& change : entry.changes()) print("    " + core::replace_all(change, "\n", "\n      "));
  }
  return {};
}

Result<> rollback(const RollbackOptions& options) {
  const Client client = TRY(find_controller(LocalCluster::kResume));
  auto request = named<v1::RollbackRequest>(options.name);
  request.set_revision(options.revision.value_or(0));
  print_outcomes(TRY(follow(client, options.name, TRY(client.call(&Api::Rollback, request)), options.detach)),
                 options.json);
  return {};
}

}  // namespace

Verb history_verb() {
  return {"history", "Show a deployment's revisions, and what each changed", history};
}

Verb rollback_verb() {
  return {"rollback", "Return a deployment to an earlier revision", rollback,
          "It runs with the image, the model commit and the mods that it had."};
}

}  // namespace sparkd::cli
