#include "cli/output/plan_text.h"

#include "cli/output/terminal.h"
#include "core/engine/registry.h"
#include "core/report/start_up.h"

namespace sparkd::cli {
namespace {

using Rows = std::vector<core::Strings>;

void add_sandbox(const v1::Launch& launch, Rows& rows) {
  const v1::Sandbox& sandbox = launch.sandbox();
  rows.push_back(sandbox.executor() == v1::LOCAL
                     ? core::Strings{"Executor", "local: no container, directly on the node"}
                     : core::Strings{"Image", sandbox.image()});
  if (const std::string text = image_note(sandbox); !text.empty()) rows.push_back({"", text});
  for (const v1::Setting& own : launch.node_images())
    rows.push_back({"Image", fmt::format("{} on {}", own.value(), own.key())});
  for (const v1::Mount& mount : sandbox.mounts())
    rows.push_back({"Mount", mount.source() + ":" + mount.target() + (mount.read_only() ? ":ro" : "")});
  if (!sandbox.model_cache().empty()) rows.push_back({"Mount", sandbox.model_cache() + " as the model cache"});
  if (!launch.runtime_cache().empty()) rows.push_back({"Mount", launch.runtime_cache() + " as the runtime cache"});
  core::Strings privileges(sandbox.capabilities().begin(), sandbox.capabilities().end());
  if (sandbox.privileged()) privileges.emplace_back("privileged");
  if (sandbox.host_ipc()) privileges.emplace_back("host IPC");
  for (const v1::Mount& device : sandbox.devices()) privileges.push_back(device.source());
  privileges.insert(privileges.end(), sandbox.security_options().begin(), sandbox.security_options().end());
  if (!privileges.empty()) rows.push_back({"Privileges", core::join(privileges, ", ")});
  if (!sandbox.user().empty()) rows.push_back({"User", sandbox.user()});
}

std::string summary(const v1::PlanReply& reply) {
  const v1::Launch& launch = reply.launch();
  Rows rows{{"Name", reply.plan().ranks(0).spec().workload()},
            {"Engine", fmt::format("{} ({})", core::engine_name(launch), launch.engine_reason())},
            {"Model", launch.model()}};
  for (const v1::Model& model : launch.models()) {
    if (!model.served()) rows.push_back({"Also needs", model.repository()});
    if (!model.revision().empty()) rows.back()[1] += " at " + model.revision();
  }
  add_sandbox(launch, rows);
  for (const v1::Blob& mod : launch.mods()) rows.push_back({"Mod", mod.name()});
  for (const v1::Blob& file : launch.tuned()) rows.push_back({"Tuned", file.name()});
  if (reply.has_loader()) rows.push_back({"Loader", core::describe(reply.loader())});
  if (!reply.has_loader() && reply.plan().has_loader())
    rows.push_back({"Loader", core::describe(reply.plan().loader())});
  if (!reply.plain_reason().empty()) rows.push_back({"Start", "plain, since " + reply.plain_reason()});
  rows.push_back({"Network", reply.plan().network()});
  rows.push_back({"Endpoint", reply.plan().endpoint()});
  for (const std::string& endpoint : reply.plan().other_endpoints()) rows.push_back({"Endpoint", endpoint});
  return table(rows) + "\n";
}

std::string rank_text(const v1::RankPlan& rank, const std::string& node) {
  std::string text = fmt::format("\nRank {} on {}\n", rank.spec().rank(), node);
  std::map<std::string, std::string> env;
  for (const auto* variables : {&rank.spec().env(), &rank.release().env()}) {
    for (const v1::Variable& it : *variables)
      env[it.name()] = it.expand() ? '"' + it.value() + '"' : core::shell_quote(it.value());
  }
  for (const auto& [name, value] : env) text += indented(fmt::format("{}={}", name, value));
  for (const std::string& line : rank.release().prelude()) text += indented(line);
  text += indented(rank.release().command());
  if (!rank.release().cached_command().empty())
    text += "Or, where the node has the model:\n" + indented(rank.release().cached_command());
  return text;
}

template <typename Steps>
std::string steps_text(const Steps& steps, const char* where) {
  std::string text;
  for (const v1::Step& step : steps) {
    const bool copies = step.kind() == v1::Step::COPY;
    text += copies ? fmt::format("\n{} is copied to {} {}\n", step.name(),
                                 step.text().empty() ? "the mods' folder" : step.text(), where)
                   : fmt::format("\n{}, {}\n{}", step.name(), where, indented(step.text()));
  }
  return text;
}

}  // namespace

std::string plan_text(const v1::PlanReply& reply, const std::vector<v1::Step>& client_hooks, bool brief) {
  std::string text = summary(reply) + steps_text(reply.launch().before(), "on every rank");
  for (int rank = 0; rank < std::min(reply.nodes_size(), brief ? 2 : reply.nodes_size()); ++rank)
    text += rank_text(reply.plan().ranks(rank), reply.nodes(rank));
  return text + steps_text(reply.launch().after(), "on rank 0") + steps_text(client_hooks, "on this machine, as you");
}

std::string image_note(const v1::Sandbox& sandbox) {
  if (!sandbox.image_source().empty())
    return fmt::format("a node that lacks {} pulls {}", sandbox.image(), sandbox.image_source());
  return sandbox.image_advice().empty()
             ? ""
             : fmt::format("no registry has {}; {}", sandbox.image(), sandbox.image_advice());
}

std::string origin_text(const v1::Origin& origin) {
  Rows rows;
  for (const v1::Setting& choice : origin.choices()) rows.push_back({choice.key(), choice.value()});
  return origin.summary() + (rows.empty() ? ".\n" : ":\n" + indented(table(rows)));
}

std::string indented(const std::string& text) {
  return "  " + core::replace_all(core::trim(text), "\n", "\n  ") + "\n";
}

}  // namespace sparkd::cli
