#include "cli/verbs/verbs.h"
#include "core/model/image.h"

namespace sparkd::cli {
namespace {

struct SettingOptions : JsonOptions {
  Text key = required("KEY", "expose, hub_mirror, cors_origins, vllm_image or llama_cpp_image");
  Text value = required("VALUE", "Its new value");
};

struct UnsetOptions : SettingOptions {
  UnsetOptions() { omit({&value}); }
};

void print_settings(const v1::ClusterSettings& settings, bool json) {
  if (json) return print_json(settings);
  const auto image = [&](const char* key) {
    const std::string name = core::default_image(settings, key);
    return core::Strings{key, name.empty() ? "(the usual one)" : name};
  };
  print(
      table({{"SETTING", "VALUE"},
             {"expose", settings.expose_lan() ? "lan" : "cluster"},
             {"hub_mirror", settings.hub_mirror().empty() ? "(none)" : settings.hub_mirror()},
             {"cors_origins", settings.cors_origins().empty()
                                  ? "(none)"
                                  : core::join({settings.cors_origins().begin(), settings.cors_origins().end()}, ",")},
             image("vllm_image"),
             image("llama_cpp_image")}));
}

Result<> list_settings(const JsonOptions& options) {
  print_settings(TRY(TRY(find_controller()).status()).settings(), options.json);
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

template <typename Own>
Result<> change_setting(const Own& options) {
  v1::Setting setting;
  setting.set_key(options.key);
  setting.set_value(options.value);
  const Client client = TRY(find_controller(LocalCluster::kCreate));
  print_settings(TRY(client.call(&Api::Configure, setting)), options.json);
  if (setting.key() == "expose") warn_of_old_bindings(TRY(client.status()));
  return {};
}

}  // namespace

Verb config_verb() {
  Verb verb{"config", "Show or change the cluster's settings", list_settings};
  verb.footer =
      "expose           cluster or lan: who reaches the engines of deployments that were given no --expose\n"
      "hub_mirror       a URL that is asked in place of the Hugging Face Hub, and is given HF_TOKEN\n"
      "cors_origins     the web pages that may call the gateway from a browser, such as "
      "https://chat.example,app://notes\n"
      "vllm_image       the default image for a model that is run by its name or folder\n"
      "llama_cpp_image  the same for a GGUF model";
  verb.verbs = {{"set", "Change a setting", change_setting<SettingOptions>},
                {"unset", "Give a setting its default", change_setting<UnsetOptions>}};
  return verb;
}

}  // namespace sparkd::cli
