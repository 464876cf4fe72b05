#include "core/plan/hooks.h"

#include "core/engine/registry.h"
#include "core/model/names.h"
#include "core/plan/models.h"
#include "core/plan/variables.h"
#include "core/recipe/template.h"

namespace sparkd::core {
namespace {

std::string head_of(const HookSite& site) {
  const size_t begin = site.endpoint.find("//") + 2;
  return site.endpoint.substr(begin, site.endpoint.rfind(':') - begin);
}

}  // namespace

std::string model_path_of(const v1::Launch& launch) {
  if (served_model(launch) != nullptr) return "${SPARKD_MODEL_PATH}";
  return launch.model().starts_with('/') || launch.model_folder().empty() ? launch.model() : launch.model_folder();
}

std::string model_commit_of(const v1::Launch& launch) {
  constexpr size_t kCommitDigits = 40;
  const v1::Model* model = served_model(launch);
  if (model == nullptr) return "";
  return model->revision().size() == kCommitDigits ? model->revision() : "${SPARKD_MODEL_COMMIT}";
}

std::string runtime_cache_of(const v1::Launch& launch) {
  const std::string& folder = launch.runtime_cache();
  if (!folder.empty() && launch.sandbox().executor() == v1::DOCKER) return kRuntimeCache;
  return folder.starts_with('~') ? "${HOME}" + folder.substr(1) : folder;
}

std::vector<v1::Variable> hook_variables(const v1::Launch& launch, const HookSite& site) {
  const char* role = !site.rank ? "control" : launch.node_count() == 1 ? "solo" : site.rank == 0 ? "head" : "worker";
  const Environment values{{"HOOK", "pre_exec"},
                           {"CLUSTER_ID", site.workload},
                           {"RECIPE_NAME", launch.recipe_name()},
                           {"RUNTIME", find_engine(launch.engine()).value_or(&generic())->traits.runtimes.front()},
                           {"MODEL", launch.model()},
                           {"MODEL_REVISION", model_commit_of(launch)},
                           {"MODEL_PATH", model_path_of(launch)},
                           {"NUM_NODES", std::to_string(launch.node_count())},
                           {"NODE_RANK", site.rank ? std::to_string(*site.rank) : ""},
                           {"NODE_HOST", site.node_address},
                           {"NODE_ROLE", role},
                           {"IS_HEAD", site.rank == 0 ? "1" : "0"},
                           {"HEAD_HOST", head_of(site)},
                           {"HEAD_IP", ""},
                           {"BASE_URL", ""},
                           {"CONTAINER_NAME", container_name(site.workload, site.rank.value_or(0), site.group)},
                           {"PORT", std::to_string(launch.port())},
                           {"RUNTIME_CACHE_ENABLED", launch.runtime_cache().empty() ? "0" : "1"},
                           {"RUNTIME_CACHE_DIR", runtime_cache_of(launch)},
                           {"RUNTIME_CACHE_HOST_DIR", launch.runtime_cache()},
                           {"RUNTIME_CACHE_HOST", launch.runtime_cache().empty() ? "" : site.node_address}};
  std::vector<v1::Variable> variables;
  for (const auto& [name, value] : values) {
    const bool expand = value.starts_with("${");
    variables.push_back(make_variable("SPARKRUN_" + name, expand && !site.rank ? "" : value, expand));
  }
  return variables;
}

v1::Step finish_hook(v1::Step step, const v1::Launch& launch, const HookSite& site) {
  const Environment values{{"head_host", head_of(site)},
                           {"head_ip", head_of(site)},
                           {"port", std::to_string(launch.port())},
                           {"cluster_id", site.workload},
                           {"container_name", container_name(site.workload, 0, site.group)},
                           {"cache_dir", kModelCacheForAll},
                           {"base_url", site.endpoint + "/v1"}};
  step.set_text(fmt::format("export SPARKRUN_HOOK={} SPARKRUN_HEAD_IP={} SPARKRUN_BASE_URL={}; {}",
                            site.rank ? "post_exec" : "post_commands", shell_quote(head_of(site)),
                            shell_quote(values.at("base_url")), fill_known(step.text(), values)));
  return step;
}

}  // namespace sparkd::core
