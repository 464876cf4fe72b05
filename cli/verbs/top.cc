#include "cli/connection/find.h"
#include "cli/output/json.h"
#include "cli/output/screen.h"
#include "cli/output/terminal.h"
#include "cli/output/top_text.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

Result<> show_live(std::chrono::seconds interval) {
  Screen screen;
  Result<Client> client = TRY(find_controller());
  TopText view;
  do {
    const Result<v1::ClusterStatus> status =
        client.and_then([](const Client& it) { return it.status_within(std::chrono::seconds(2)); });
    if (!status) client = find_controller();
    screen.draw(status ? view.next(*status) + "\n\nq quits" : describe(status.error()) + "\n\nTrying again; q quits");
    TRY(check_output());
  } while (screen.wait(interval));
  return {};
}

Result<> top(const Arguments& arguments) {
  const std::chrono::seconds interval(TRY(arguments.number("--interval", 1, 3600)).value_or(1));
  const bool once = arguments.has("--once");
  if (!once && !arguments.json() && Screen::available()) return show_live(interval);
  const Client client = TRY(find_controller());
  if (!arguments.json()) {
    print(TopText().next(TRY(client.status())));
    return {};
  }
  do {
    print_json_line(TRY(client.status()));
    TRY(check_output());
  } while (!once && platform::pause({}, interval));
  return {};
}

}  // namespace

Verb top_verb() {
  return {"top",
          "Watch deployments, nodes and links live",
          {{"--interval", "SECONDS", "The time between two views (default: 1)"},
           {"--once", "", "Print one view and return, as it does where the output is no terminal"},
           {"--json", "", "Print each view as `status --json` does, on one line"}},
          top,
          "A dash stands for what a node or an engine does not report. q or Ctrl-C quits."};
}

}  // namespace sparkd::cli
