#include "cli/output/screen.h"
#include "cli/output/top_text.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

struct TopOptions : Options {
  Number interval_s = number("--interval", "SECONDS", {1, 3600}, "The time between two views (default: 1)");
  Flag once = flag("--once", "Print one view and return, as it does where the output is no terminal");
  Flag json = flag("--json", "Print each view as `status --json` does, on one line");
};

Result<> show_live(std::chrono::seconds interval) {
  Screen screen;
  Result<Client> client = TRY(find_controller());
  TopText view;
  do {
    const Result<v1::ClusterStatus> status =
        client.and_then([](const Client& it) { return it.status(std::chrono::seconds(2)); });
    if (!status) client = find_controller();
    screen.draw(status ? view.next(*status) + "\n\nq quits" : describe(status.error()) + "\n\nTrying again; q quits");
    TRY(check_output());
  } while (screen.wait(interval));
  return {};
}

Result<> top(const TopOptions& options) {
  const std::chrono::seconds interval(options.interval_s.value_or(1));

  if (!options.once && !options.json && Screen::available()) return show_live(interval);
  const Client client = TRY(find_controller());
  if (!options.json) {
    print(TopText().next(TRY(client.status())));
    return {};
  }
  do {
    print_json_line(TRY(client.status()));
    TRY(check_output());
  } while (!options.once && platform::pause({}, interval));
  return {};
}

}  // namespace

Verb top_verb() {
  return {"top", "Watch deployments, nodes and links live", top,
          "A dash stands for what a node or an engine does not report. q or Ctrl-C quits."};
}

}  // namespace sparkd::cli
