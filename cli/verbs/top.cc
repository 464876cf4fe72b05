#include "cli/output/screen.h"
#include "cli/output/top_controls.h"
#include "cli/output/top_text.h"
#include "cli/output/why_text.h"
#include "cli/verbs/verbs.h"
#include "core/model/fault.h"

namespace sparkd::cli {
namespace {

struct TopOptions : Options {
  Number interval_s = number("--interval", "SECONDS", {1, 3600}, "The time between two views (default: 1)");
  Flag once = flag("--once", "Print one view and return, as it does where the output is no terminal");
  Flag json = flag("--json", "Print each view as `status --json` does, on one line");
};

std::string log_tail(const Client& client, const std::string& name) {
  constexpr uint32_t kLinesOfEachRank = 500;
  auto request = named<v1::LogsRequest>(name);
  request.set_tail(kLinesOfEachRank);
  // No key is read meanwhile, and a node that hangs would hold up the call for long.
  const std::stop_source patience;
  const std::jthread timer([patience](const std::stop_token& stop) {
    if (platform::pause(stop, std::chrono::seconds(2))) std::stop_source(patience).request_stop();
  });
  core::Strings lines;
  const Result<> read = client.stream(
      &Api::Logs, request,
      [&](const v1::LogsReply& reply) {
        if (reply.has_fault()) lines.push_back(describe(core::to_error(reply.fault())));
        for (const v1::LogLine& line : reply.lines()) lines.push_back(fmt::format("[{}] {}", line.rank(), line.text()));
        return true;
      },
      patience.get_token());
  if (!read)
    lines.push_back(patience.stop_requested() ? "A node is slow to send its log. `sparkd logs` waits for it."
                                              : describe(read.error()));
  return lines.empty() ? name + " has logged nothing." : core::join(lines, "\n");
}

Result<std::string> view_text(const Client& client, TopControls& controls, TopText& cluster) {
  const v1::ClusterStatus status = TRY(client.status(std::chrono::seconds(2)));
  core::Strings names;
  std::ranges::transform(status.workloads(), std::back_inserter(names), &v1::WorkloadStatus::name);
  controls.set_deployments(names);
  if (controls.view() == TopControls::View::kCluster) return cluster.next(status, controls.selected());
  if (controls.view() == TopControls::View::kLogs) return log_tail(client, controls.selected());
  const Result<v1::Explanation> explanation = client.call(&Api::Explain, named(controls.selected()));
  return explanation ? why_text(*explanation) : describe(explanation.error());
}

// Returns what to tell the user.
std::string carry_out(const Result<Client>& client, TopControls::Action action, const std::string& name) {
  const bool stops = action == TopControls::Action::kStop;
  const Result<v1::IntentReply> stored =
      client.and_then([&](const Client& it) { return it.call(stops ? &Api::Stop : &Api::Restart, named(name)); });
  if (!stored) return "error: " + describe(stored.error());
  core::Strings said{fmt::format("{} is told to {}", name, stops ? "stop" : "restart")};
  said.insert(said.end(), stored->warnings().begin(), stored->warnings().end());
  return core::join(said, "; ");
}

Result<> show_live(std::chrono::seconds interval) {
  Screen screen;
  Result<Client> client = TRY(find_controller());
  TopText cluster;
  TopControls controls;
  while (true) {
    const Result<std::string> text =
        client.and_then([&](const Client& it) { return view_text(it, controls, cluster); });
    if (!text) client = find_controller();
    const auto [columns, rows] = Screen::size();
    screen.draw(controls.frame(text ? *text : describe(text.error()) + "\n\nTrying again", columns, rows));
    TRY(check_output());
    const std::optional<core::Strings> keys = screen.wait(interval);
    if (!keys) return {};
    for (const std::string& key : *keys) {
      const std::optional<TopControls::Action> action = controls.press(key);
      if (action == TopControls::Action::kQuit) return {};
      if (action) controls.tell(carry_out(client, *action, controls.selected()));
      // A yes counts only once the question has been shown, so pasted text stops nothing.
      if (controls.is_asking()) break;
    }
  }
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
  return {
      "top", "Watch deployments, nodes and links live", top,
      "The arrows select a deployment. Then l shows its logs and w why it failed; r restarts it and s stops it, after\n"
      "a question. q goes back, or quits. A dash stands for what a node or an engine does not report."};
}

}  // namespace sparkd::cli
