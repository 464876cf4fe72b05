#include "cli/output/json.h"

#include <nlohmann/json.hpp>

#include "cli/output/plan_text.h"
#include "cli/output/terminal.h"
#include "core/engine/table.h"
#include "core/fault.h"

namespace sparkd::cli {
namespace {

using Json = nlohmann::ordered_json;

// JSON cannot hold bytes that are not UTF-8; each becomes U+FFFD.
void write(const Json& json, int indent = 2) {
  print_bytes(json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n");
}

template <typename Range, typename Convert>
Json list_of(const Range& range, Convert convert) {
  Json list = Json::array();
  for (const auto& item : range) list.push_back(convert(item));
  return list;
}

template <typename Range>
Json list_of(const Range& range) {
  return list_of(range, std::identity());
}

Json fault_json(const v1::Fault& fault) {
  if (fault.cause().empty()) return nullptr;
  return {{"cause", fault.cause()},
          {"place", fault.place()},
          {"remedy", fault.remedy()},
          {"last_lines", list_of(fault.output())}};
}

Json node_json(const v1::NodeStatus& node) {
  const v1::Health& health = node.health();
  return {
      {"name", node.name()},
      {"state", node.online() ? "online" : "offline"},
      {"address", node.inventory().address()},
      {"version", node.version()},
      {"gpus", node.inventory().gpus()},
      {"docker_version", node.inventory().docker_version()},
      {"memory_total_bytes", health.has_memory_total_bytes() ? Json(health.memory_total_bytes()) : Json()},
      {"memory_available_bytes", health.has_memory_available_bytes() ? Json(health.memory_available_bytes()) : Json()}};
}

Json rank_json(const v1::RankStatus& rank) {
  return {{"rank", rank.rank()},
          {"node", rank.node()},
          {"phase", rank.phase()},
          {"activity", rank.activity()},
          {"trouble", fault_json(rank.trouble())},
          {"warnings", list_of(rank.warnings())}};
}

Json workload_json(const v1::WorkloadStatus& workload) {
  const v1::GroupStatus first = workload.groups().empty() ? v1::GroupStatus() : workload.groups(0);
  return {{"name", workload.name()},
          {"phase", workload.phase()},
          {"endpoint", workload.endpoint()},
          {"other_endpoints", list_of(first.other_endpoints())},
          {"restarts", workload.restarts()},
          {"reason", workload.reason()},
          {"model", workload.model()},
          {"revision", first.revision()},
          {"attempt", first.attempt()},
          {"ranks", list_of(first.ranks(), rank_json)},
          {"failure", fault_json(workload.fault())}};
}

Json blob_json(const v1::Blob& blob) {
  return {{"name", blob.name()}, {"sha256", blob.digest()}};
}

Json model_json(const v1::Model& model) {
  return {{"repository", model.repository()},
          {"revision", model.revision()},
          {"quantization", model.quantization()},
          {"served", model.served()},
          {"ranks", list_of(model.ranks())}};
}

Json step_json(const v1::Step& step) {
  if (step.kind() == v1::Step::COPY) return {{"copy", step.name()}, {"dest", step.text()}};
  return {{"command", step.text()}, {"timeout", step.timeout_s()}};
}

Json recipe_json(const RecipeRow& row) {
  return {{"name", row.name}, {"model", row.model}, {"runtime", row.runtime}, {"description", row.description}};
}

Json rank_plan_json(const v1::RankPlan& rank, const std::string& node) {
  nlohmann::json env = nlohmann::json::object();
  for (const v1::Variable& variable : rank.spec().env()) env[variable.name()] = variable.value();
  for (const v1::Variable& variable : rank.release().env()) env[variable.name()] = variable.value();
  return {{"rank", rank.spec().rank()},
          {"node", node},
          {"command", rank.release().command()},
          {"env", env},
          {"prelude", list_of(rank.release().prelude())},
          {"cached_command", rank.release().cached_command()},
          {"image", rank.spec().sandbox().image()},
          {"gpus", rank.spec().gpus()},
          {"devices", list_of(rank.spec().rdma_device_files())}};
}

}  // namespace

const char* level_name(Finding::Level level) {
  if (level == Finding::Level::kOk) return "ok";
  return level == Finding::Level::kWarning ? "warning" : "error";
}

void print_json(const v1::ClusterStatus& status) {
  write({{"version", status.version()},
         {"nodes", list_of(status.nodes(), node_json)},
         {"deployments", list_of(status.workloads(), workload_json)}});
}

void print_json(const v1::PlanReply& plan, const std::vector<v1::Step>& client_hooks) {
  const v1::Launch& launch = plan.launch();
  const auto mount_json = [](const v1::Mount& it) {
    return Json{{"source", it.source()}, {"target", it.target()}, {"read_only", it.read_only()}};
  };
  write({{"engine", core::engine_name(launch)},
         {"engine_reason", launch.engine_reason()},
         {"model", launch.model()},
         {"models", list_of(launch.models(), model_json)},
         {"image", launch.sandbox().image()},
         {"image_note", image_note(launch.sandbox())},
         {"executor", core::lower(v1::Executor_Name(launch.sandbox().executor()))},
         {"endpoint", plan.plan().endpoint()},
         {"other_endpoints", list_of(plan.plan().other_endpoints())},
         {"network", plan.plan().network()},
         {"pre_exec", list_of(launch.before(), step_json)},
         {"post_exec", list_of(launch.after(), step_json)},
         {"post_commands", list_of(client_hooks, step_json)},
         {"mods", list_of(launch.mods(), [](const v1::Blob& it) { return it.name(); })},
         {"tuned", list_of(launch.tuned(), [](const v1::Blob& it) { return it.name(); })},
         {"mounts", list_of(launch.sandbox().mounts(), mount_json)},
         {"warnings", list_of(plan.plan().warnings())},
         {"ranks", list_of(plan.plan().ranks(), [&](const v1::RankPlan& it) {
            return rank_plan_json(it, plan.nodes(static_cast<int>(it.spec().rank())));
          })}});
}

void print_json(const v1::TokenReply& token) {
  write({{"token", token.token()}, {"expires_unix_ms", token.expires_unix_ms()}});
}

void print_json(const v1::TunedFiles& tuned) {
  write({{"files", list_of(tuned.files(), blob_json)}});
}

void print_json(const std::vector<Finding>& findings) {
  write(
      {{"checks", list_of(findings, [](const Finding& it) {
          return Json{
              {"level", level_name(it.level)}, {"subject", it.subject}, {"message", it.message}, {"remedy", it.remedy}};
        })}});
}

void print_json(const v1::WorkloadStatus& workload, const v1::IntentReply& intent) {
  Json json = workload_json(workload);
  json["unchanged"] = intent.unchanged();
  json["changes"] = list_of(intent.changes());
  json["warnings"] = list_of(intent.warnings());
  write(json);
}

void print_json(const v1::Event& event) {
  write({{"id", event.id()},
         {"unix_ms", event.unix_ms()},
         {"severity", core::lower(v1::Event::Severity_Name(event.severity()))},
         {"type", event.type()},
         {"deployment", event.workload()},
         {"node", event.node()},
         {"message", event.message()}},
        -1);
}

void print_json(const v1::LogLine& line) {
  write({{"unix_ms", line.unix_ns() / 1'000'000}, {"rank", line.rank()}, {"node", line.node()}, {"text", line.text()}},
        -1);
}

void print_json_list(const std::string& key, const core::Strings& names, const core::Strings& warnings) {
  write({{key, list_of(names)}, {"warnings", list_of(warnings)}});
}

void print_json(const std::vector<RegistryRow>& registries) {
  write({{"registries", list_of(registries, [](const RegistryRow& it) {
            return Json{{"name", it.name},      {"url", it.url},         {"description", it.description},
                        {"folder", it.folder},  {"trusted", it.trusted}, {"visible", it.visible},
                        {"recipes", it.recipes}};
          })}});
}

void print_json(const std::vector<RecipeRow>& recipes) {
  write({{"recipes", list_of(recipes, recipe_json)}});
}

void print_json(const RecipeRow& recipe, bool trusted, const std::vector<v1::Document>& documents) {
  Json json = recipe_json(recipe);
  json["trusted"] = trusted;
  json["documents"] =
      list_of(documents, [](const v1::Document& it) { return Json{{"source", it.source()}, {"text", it.text()}}; });
  write(json);
}

void print_json(const std::vector<LintRow>& results) {
  write({{"recipes", list_of(results, [](const LintRow& it) {
            return Json{{"name", it.recipe},
                        {"warnings", list_of(it.warnings)},
                        {"error", fault_json(core::to_fault(it.error.value_or(Error())))}};
          })}});
}

}  // namespace sparkd::cli
