#include "core/plan/job.h"

#include "core/engine/registry.h"
#include "core/plan/models.h"
#include "core/plan/variables.h"
#include "core/recipe/template.h"

namespace sparkd::core {

Result<v1::Launch> as_job(v1::Launch launch, const v1::Job& job, uint32_t node_count) {
  if (!job.nccl_probe() && trim(job.command()).empty())
    return bad_input("the job has no command", "write it after `--`");
  if (job.command().size() > kMaxCommandLength || contains(job.command(), {"\0", 1})) return too_long("the command");
  if (node_count > kMaxRanks)
    return bad_input(fmt::format("the job needs {} nodes", node_count), fmt::format("use at most {}", kMaxRanks));
  // An engine can plan its ranks only for its own count of nodes.
  if (node_count != 0 && node_count != launch.node_count()) {
    launch.set_engine(generic().traits.id);
    launch.set_node_count(node_count);
  }
  *launch.mutable_job() = job;
  launch.clear_after();
  launch.mutable_supervision()->set_max_restarts(0);
  if (!job.nccl_probe()) return launch;
  launch.clear_model_folder();
  for (v1::Model& model : *launch.mutable_models()) {
    model.set_unmanaged(true);
    model.set_required(false);
  }
  return launch;
}

void set_variable(v1::Launch& launch, const v1::Variable& variable) {
  auto& env = *launch.mutable_env();
  const auto known = std::ranges::find(env, variable.name(), &v1::Variable::name);
  *(known != env.end() ? &*known : env.Add()) = variable;
}

void target_deployment(const std::string& node, const v1::Group& group, const v1::Launch& served, v1::Launch& job) {
  const v1::Probe& probe = group.attempt().plan().ranks(0).release().probe();
  const auto& names = group.outcome().model_names();
  const Environment values{{"OPENAI_BASE_URL", probe.base_url() + "/v1"},
                           {"OPENAI_API_KEY", probe.bearer_token()},
                           {"SPARKD_SERVED_NAME", names.empty() ? served.model() : names[0]},
                           {"SPARKD_SERVED_MODEL", served.model()}};
  for (const auto& [name, value] : values) {
    const bool expand = name == "SPARKD_SERVED_MODEL" && value.starts_with("~/");
    set_variable(job, make_variable(name, expand ? "${HOME}" + value.substr(1) : value, expand));
  }
  job.clear_pinned_nodes();
  job.add_pinned_nodes(node);
  // The job needs the served model for its tokenizer.
  if (!job.models().empty()) return;
  if (served_model(served) != nullptr) {
    v1::Model& model = *job.add_models() = served.models(0);
    model.set_required(false);
    if (!group.outcome().model_commit().empty()) model.set_revision(group.outcome().model_commit());
    job.mutable_sandbox()->set_model_cache(served.sandbox().model_cache());
    return;
  }
  for (const v1::Mount& mount : served.sandbox().mounts()) {
    if (!served.model_folder().starts_with(mount.source()) ||
        std::ranges::count(job.sandbox().mounts(), mount.target(), &v1::Mount::target) > 0)
      continue;
    (*job.mutable_sandbox()->add_mounts() = mount).set_read_only(true);
  }
}

}  // namespace sparkd::core
