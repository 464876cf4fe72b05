#include "cli/output/json.h"

#include "cli/output/json_parts.h"
#include "cli/output/plan_text.h"
#include "core/engine/registry.h"
#include "core/model/cluster.h"
#include "core/model/fault.h"
#include "core/model/image.h"
#include "core/model/phase.h"
#include "core/report/summary.h"

namespace sparkd::cli {
namespace {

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

Json room_json(const v1::RoomReport& room) {
  const bool known = room.knows_weights() && !room.ranks().empty();
  return {{"verdict", room.has_refusal() ? "refused"
                      : room.doubtful()  ? "doubtful"
                      : known            ? "fits"
                                         : "unknown"},
          {"refusal", fault_json(room.refusal())},
          {"nodes", list_of(room.ranks(), [](const v1::RoomReport::Rank& it) {
             return Json{{"name", it.node()},
                         {"need_bytes", or_null(it.need_bytes() > 0, it.need_bytes())},
                         {"available_bytes", it.available_bytes()},
                         {"total_bytes", it.total_bytes()}};
           })}};
}

}  // namespace

void print_json(const v1::ClusterStatus& status) {
  write(core::status_json(status));
}

void print_json_line(const v1::ClusterStatus& status) {
  write(core::status_json(status), -1);
}

void print_json(const v1::WebAccess& access) {
  write({{"urls", list_of(access.urls())},
         {"address", access.address()},
         {"token", access.token()},
         {"links", list_of(access.links())},
         {"link_expires_unix_ms", or_null(!access.links().empty(), access.link_expires_unix_ms())},
         {"certificate_sha256", text_or_null(access.certificate_sha256())}});
}

void print_json(const v1::ConsoleSessionList& sessions) {
  write({{"sessions", list_of(sessions.sessions(), [](const v1::ConsoleSession& it) {
            return Json{{"id", it.id()},
                        {"user", it.user()},
                        {"signed_in", it.signed_in()},
                        {"address", text_or_null(it.address())},
                        {"browser", text_or_null(it.browser())},
                        {"created_unix_ms", it.created_unix_ms()},
                        {"expires_unix_ms", it.expires_unix_ms()}};
          })}});
}

void print_json(const v1::PlanReply& plan, const std::vector<v1::Step>& client_hooks, const v1::Origin& origin) {
  const v1::Launch& launch = plan.launch();
  const auto choice_json = [](const v1::Setting& it) { return Json{{"key", it.key()}, {"reason", it.value()}}; };
  const auto mount_json = [](const v1::Mount& it) {
    return Json{{"source", it.source()}, {"target", it.target()}, {"read_only", it.read_only()}};
  };
  write({{"name", plan.plan().ranks(0).spec().workload()},
         {"origin", origin.summary()},
         {"reasons", list_of(origin.choices(), choice_json)},
         {"engine", core::engine_name(launch)},
         {"engine_reason", launch.engine_reason()},
         {"model", launch.model()},
         {"models", list_of(launch.models(), model_json)},
         {"image", launch.sandbox().image()},
         {"image_note", image_note(launch.sandbox())},
         {"executor", core::lower(v1::Executor_Name(launch.sandbox().executor()))},
         {"endpoint", plan.plan().endpoint()},
         {"other_endpoints", list_of(plan.plan().other_endpoints())},
         {"network", plan.plan().network()},
         {"loader", core::loader_json(plan.loader())},
         {"plain_reason", plan.plain_reason()},
         {"fit", or_null(plan.has_room(), room_json(plan.room()))},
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

void print_json(const v1::ClusterProgress& progress) {
  const auto item_json = [](const v1::Item& it) {
    return Json{{"kind", core::lower(v1::Item::Kind_Name(it.kind()))},
                {"name", it.name()},
                {"version", it.version()},
                {"bytes", it.bytes()},
                {"whole", it.whole()},
                {"used_unix_ms", it.used_unix_ms() > 0 ? Json(it.used_unix_ms()) : Json()},
                {"used_by", list_of(it.used_by())},
                {"built_from", or_null(it.kind() == v1::Item::IMAGE && !it.origin().empty(), it.origin())},
                {"folder", or_null(it.kind() == v1::Item::ARCHIVE, it.origin())},
                {"problems", list_of(it.problems())},
                {"notes", list_of(it.notes())}};
  };
  std::vector<v1::NodeProgress> nodes(progress.nodes().begin(), progress.nodes().end());
  std::ranges::sort(nodes, {}, &v1::NodeProgress::node);
  write({{"nodes", list_of(nodes, [&](const v1::NodeProgress& it) {
            return Json{{"name", it.node()},
                        {"done", it.done() && !it.has_fault()},
                        {"failure", fault_json(it.fault())},
                        {"warnings", list_of(it.warnings())},
                        {"items", list_of(it.items(), item_json)}};
          })}});
}

void print_json(const v1::Explanation& explanation) {
  const auto stack_json = [](const v1::Stack& it) {
    return Json{
        {"rank", it.rank()}, {"process", it.process()}, {"thread", it.thread()}, {"frames", list_of(it.frames())}};
  };
  write({{"name", explanation.status().name()},
         {"phase", core::name_of(explanation.status().phase())},
         {"reason", explanation.status().reason()},
         {"restarts_left", explanation.status().restarts_left()},
         {"failures", list_of(explanation.incidents(), [&](const v1::Incident& it) {
            Json json{{"unix_ms", it.unix_ms()},     {"revision", it.revision()},
                      {"attempt", it.attempt()},     {"kind", core::name_of(it.ending())},
                      {"signature", it.signature()}, {"response", it.response()}};
            json.update(fault_json(it.fault()).is_null() ? Json::object() : fault_json(it.fault()));
            json["deciding_lines"] = list_of(it.deciding_lines(), [](const v1::Incident::Line& line) {
              return Json{{"rank", line.rank()}, {"text", line.text()}};
            });
            json["stacks"] = list_of(it.stacks(), stack_json);
            return json;
          })}});
}

void print_json(const v1::NodeReply& reply, const core::Strings& warnings) {
  write({{"moved", list_of(reply.moved(), [](const v1::NodeReply::Move& it) { return it.workload(); })},
         {"stopped", list_of(reply.stopped())},
         {"warnings", list_of(warnings)}});
}

void print_json(const v1::Webhooks& hooks) {
  write({{"webhooks", list_of(hooks.webhooks(), [](const v1::Webhook& it) {
            return Json{{"name", it.name()},
                        {"origin", it.url()},
                        {"format", core::lower(v1::Webhook::Format_Name(it.format()))},
                        {"delivered", it.delivered()},
                        {"dropped", it.dropped()},
                        {"trouble", it.error()}};
          })}});
}

void print_json_nodes(const v1::ClusterStatus& status) {
  Json nodes = core::status_json(status)["nodes"];
  for (Json& node : nodes) node["deployments"] = core::deployments_on(status, node["name"].get<std::string>());
  write({{"nodes", nodes}});
}

void print_json(const v1::History& history) {
  write({{"revisions", list_of(history.revisions(), [](const v1::History::Entry& it) {
            const v1::Outcome& outcome = it.outcome();
            const bool served = outcome.ready_unix_ms() > 0;
            return Json{{"revision", it.number()},
                        {"created_unix_ms", it.created_unix_ms()},
                        {"current", it.current()},
                        {"serving", it.serving()},
                        {"model", it.launch().model()},
                        {"model_commit", outcome.model_commit()},
                        {"image", it.launch().sandbox().image()},
                        {"image_id", it.image().id()},
                        {"image_digest", it.image().digest()},
                        {"ready_unix_ms", served ? Json(outcome.ready_unix_ms()) : Json()},
                        {"start_seconds", served ? Json(outcome.start_seconds()) : Json()},
                        {"startup_seconds", core::seconds_json(outcome.ledger().whole())},
                        {"loader", core::loader_json(outcome.loader())},
                        {"failure", outcome.failure()},
                        {"changes", list_of(it.changes())}};
          })}});
}

void print_json(const v1::ClusterSettings& settings) {
  write({{"expose", settings.expose_lan() ? "lan" : "cluster"},
         {"hub_mirror", settings.hub_mirror()},
         {"cors_origins", list_of(settings.cors_origins())},
         {"vllm_image", core::default_image(settings, "vllm_image")},
         {"llama_cpp_image", core::default_image(settings, "llama_cpp_image")}});
}

void print_json(const v1::Secrets& secrets) {
  write({{"secrets", list_of(secrets.secrets(), [](const v1::Secret& it) {
            return Json{{"name", it.name()},
                        {"changed_unix_ms", it.changed_unix_ms()},
                        {"outdated_in", list_of(it.outdated_in())}};
          })}});
}

void print_json(const v1::BackupListing& listing, const std::string& file) {
  write({{"file", file},
         {"version", listing.version()},
         {"unix_ms", listing.unix_ms()},
         {"nodes", list_of(listing.nodes())},
         {"deployments", list_of(listing.deployments())},
         {"secrets", list_of(listing.secrets())},
         {"tuned", list_of(listing.tuned())}});
}

void print_json(const v1::Differences& differences) {
  write({{"held", differences.held()}, {"differences", list_of(differences.lines())}});
}

void print_json_export(uint32_t revision, const std::string& recipe, const core::Strings& warnings) {
  write({{"revision", revision}, {"recipe", recipe}, {"warnings", list_of(warnings)}});
}

void print_json_cluster_file(const std::string& text, const core::Strings& warnings) {
  write({{"cluster_file", text}, {"warnings", list_of(warnings)}});
}

void print_json_init(const std::string& join_command, const std::string& model_cache, const core::Strings& hosts) {
  write({{"join_command", join_command}, {"model_cache", model_cache}, {"hosts", list_of(hosts)}});
}

void print_json(const v1::TunedFiles& tuned) {
  write({{"files", list_of(tuned.files(), blob_json)}});
}

void print_json(const v1::WorkloadStatus& workload, const v1::IntentReply& intent) {
  Json json = core::workload_json(workload);
  json["unchanged"] = intent.unchanged();
  json["changes"] = list_of(intent.changes());
  json["warnings"] = list_of(intent.warnings());
  json["notes"] = list_of(intent.notes());
  write(json);
}

void print_json(const v1::Event& event) {
  write(core::event_json(event), -1);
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

void print_json(const std::vector<ApplyItem>& differences, bool applied) {
  const auto item_json = [](const ApplyItem& it) {
    return Json{{"kind", it.kind},
                {"name", it.name},
                {"action", it.action},
                {"changes", list_of(it.changes)},
                {"failure", it.failure ? fault_json(core::to_fault(*it.failure)) : Json()}};
  };
  write({{"applied", applied}, {"items", list_of(differences, item_json)}});
}

}  // namespace sparkd::cli
