#include "cli/connection/find.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/verbs/verbs.h"
#include "core/report/summary.h"

namespace sparkd::cli {
namespace {

Result<> events(const Arguments& arguments) {
  constexpr uint32_t kUsualLimit = 100;
  v1::EventsRequest request;
  request.set_name(arguments.text("NAME"));
  request.set_follow(arguments.has("--follow"));
  request.set_limit(TRY(arguments.number("--tail", 1, 1'000'000)).value_or(kUsualLimit));
  const Client client = TRY(find_controller());
  bool any = false;
  TRY(client.events(request, [&](const v1::EventsReply& reply) {
    any = any || !reply.events().empty();
    for (const v1::Event& event : reply.events()) {
      if (arguments.json()) {
        print_json(event);
      } else {
        print(fmt::format("{}  {:7}  {:12}  {}: {}", local_time(event.unix_ms()),
                          core::lower(v1::Event::Severity_Name(event.severity())), event.type(),
                          core::subject_of(event), event.message()));
      }
    }
    return true;
  }));
  // No error: a deployment's events may have made way for newer ones.
  if (!any && !request.name().empty())
    note(fmt::format("There are no events of `{}`. `sparkd status` lists the deployments.", request.name()));
  return {};
}

}  // namespace

Verb events_verb() {
  return {"events",
          "Show what has happened in the cluster",
          {{"NAME", "", "Only this deployment's"},
           {"--follow,-f", "", "Keep printing"},
           {"--tail,-n", "N", "Start from the last N (default: 100)"},
           {"--json", "", "Print one JSON object a line"}},
          events};
}

}  // namespace sparkd::cli
