#include "cli/connection/find.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

void print_settings(const v1::ClusterSettings& settings, const Arguments& arguments) {
  if (arguments.json()) return print_json(settings);
  print(table({{"SETTING", "VALUE"},
               {"expose", settings.expose_lan() ? "lan" : "cluster"},
               {"hub_mirror", settings.hub_mirror().empty() ? "(none)" : settings.hub_mirror()}}));
}

Result<> list_settings(const Arguments& arguments) {
  print_settings(TRY(TRY(find_controller()).status()).settings(), arguments);
  return {};
}

// On a node that cannot filter, an engine's address decides who reaches it.
void warn_of_old_bindings(const v1::ClusterStatus& status) {
  for (const v1::WorkloadStatus& it : status.workloads()) {
    if (it.phase() != v1::Phase::READY || it.serving().expose() != v1::Serving::USUAL || it.expose() == "gateway" ||
        (it.expose() == "lan") == status.settings().expose_lan())
      continue;
    const auto node = std::ranges::find(status.nodes(), it.groups(0).ranks(0).node(), &v1::NodeStatus::name);
    if (node != status.nodes().end() && !node->inventory().can_filter())
      warn(fmt::format("{0} keeps its reach until `sparkd restart {0}`, since its node cannot filter", it.name()));
  }
}

Result<> change_setting(const Arguments& arguments) {
  v1::Setting setting;
  setting.set_key(arguments.text("KEY"));
  setting.set_value(arguments.text("VALUE"));
  const Client client = TRY(find_controller(LocalCluster::kCreate));
  print_settings(TRY(client.configure(setting)), arguments);
  if (setting.key() == "expose") warn_of_old_bindings(TRY(client.status()));
  return {};
}

}  // namespace

Verb config_verb() {
  const Parameter key{"KEY", "", "expose or hub_mirror", Parameter::Count::kRequired};
  Verb verb{"config", "Show or change the cluster's settings", {json_flag()}, list_settings};
  verb.footer =
      "expose      cluster or lan: who reaches the engines of deployments that were given no --expose\n"
      "hub_mirror  a URL that is asked in place of the Hugging Face Hub, and is given HF_TOKEN";
  verb.verbs = {{"set",
                 "Change a setting",
                 {key, {"VALUE", "", "Its new value", Parameter::Count::kRequired}, json_flag()},
                 change_setting},
                {"unset", "Give a setting its default", {key, json_flag()}, change_setting}};
  return verb;
}

}  // namespace sparkd::cli
