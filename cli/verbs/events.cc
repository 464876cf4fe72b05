#include "cli/verbs/verbs.h"
#include "core/report/summary.h"

namespace sparkd::cli {
namespace {

struct EventsOptions : Options {
  Text name = text("NAME", "", "Only this deployment's");
  Flag follow = flag("--follow,-f", "Keep printing");
  Number tail = number("--tail,-n", "N", {1, 1'000'000}, "Start from the last N (default: 100)");
  Flag json = flag("--json", "Print one JSON object a line");
};

Result<> events(const EventsOptions& options) {
  constexpr uint32_t kDefaultLimit = 100;
  v1::EventsRequest request;
  request.set_name(options.name);
  request.set_follow(options.follow);
  request.set_limit(options.tail.value_or(kDefaultLimit));
  const Client client = TRY(find_controller());
  bool any = false;
  TRY(client.stream(&Api::Events, request, [&](const v1::EventsReply& reply) {
    any = any || !reply.events().empty();
    for (const v1::Event& event : reply.events()) {
      options.json ? print_json(event)
                   : print(fmt::format("{}  {:7}  {:12}  {}: {}", local_time(event.unix_ms()),
                                       core::lower(v1::Event::Severity_Name(event.severity())), event.type(),
                                       core::subject_of(event), core::message_of(event)));
    }
    return true;
  }));
  // Having no events is no error, since a deployment's events may have made way for newer ones.
  if (!any && !request.name().empty())
    note(fmt::format("There are no events of `{}`. `sparkd status` lists the deployments.", request.name()));
  return {};
}

}  // namespace

Verb events_verb() {
  return {"events", "Show what has happened in the cluster", events};
}

}  // namespace sparkd::cli
