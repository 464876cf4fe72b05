#include "core/plan/planner.h"

#include <algorithm>
#include <map>

#include "core/engine/engine.h"
#include "core/secrets.h"

namespace sparkd::core {
namespace {

v1::Variable variable(const std::string& name, const std::string& value, bool expand = false) {
  v1::Variable result;
  result.set_name(name);
  result.set_value(value);
  result.set_expand(expand);
  return result;
}

// The network's values < the engine's defaults < the recipe and -e. Secrets, and the values that differ from one
// attempt to the next, wait for the release.
void add_variables(const Engine& engine, const v1::Launch& launch, const Host& host, const RankNetwork& network,
                   v1::RankPlan& rank) {
  std::map<std::string, v1::Variable> own;
  for (const auto& [name, value] : engine.environment(host.inventory)) own[name] = variable(name, value);
  if (!launch.tuned().empty())
    own[engine.tuned_variable()] = variable(engine.tuned_variable(), "$SPARKD_DIR/tuned", true);
  for (const v1::Variable& given : launch.env()) own[given.name()] = given;
  for (const auto& [name, value] : network.env) {
    if (!own.contains(name)) *rank.mutable_release()->add_env() = variable(name, value);
  }
  for (const auto& [name, value] : own) {
    *(is_secret_variable(name) ? rank.mutable_release()->add_env() : rank.mutable_spec()->add_env()) = value;
  }
}

// NCCL's lists: prefixes, which may start with `=` or `^`, and have `:PORT` after each.
void check_named_devices(const v1::Launch& launch, const Host& host, v1::Plan& plan) {
  for (const v1::Variable& given : launch.env()) {
    const bool devices = given.name() == "NCCL_IB_HCA";
    if ((!devices && !given.name().ends_with("_SOCKET_IFNAME")) || given.expand() || given.value().starts_with('^'))
      continue;
    for (const std::string& item : split(given.value().substr(given.value().starts_with('=') ? 1 : 0), ',')) {
      const std::string name = split(item, ':').front();
      const auto matches = [&](const v1::Interface& it) {
        return (devices ? it.rdma_device() : it.name()).starts_with(name);
      };
      if (name == "lo" || std::ranges::any_of(host.inventory.interfaces(), matches)) continue;
      plan.add_warnings(
          fmt::format("{} names {}, which {} lacks; remove the variable, and sparkd sets it for each node",
                      given.name(), name, host.name));
    }
  }
}

void add_port(v1::RankSpec& spec, uint32_t number, const char* purpose, const char* remedy) {
  v1::Port& port = *spec.add_ports();
  port.set_number(number);
  port.set_purpose(purpose);
  port.set_remedy(remedy);
}

v1::RankSpec rank_spec(const Engine& engine, const v1::Launch& launch, const Host& host) {
  v1::RankSpec spec;
  *spec.mutable_sandbox() = launch.sandbox();
  spec.set_gpus(host.inventory.gpus() > 0);
  *spec.mutable_rdma_device_files() = host.inventory.rdma_device_files();
  for (const std::string& folder : engine.cache_folders()) spec.add_caches(folder);
  for (const v1::Blob& file : launch.tuned()) {
    *spec.add_files() = file;
    spec.mutable_files()->rbegin()->set_name("tuned/" + file.name());
  }
  for (const v1::Blob& mod : launch.mods()) {
    v1::Step& step = *spec.add_steps();
    step.set_name(mod.name());
    step.set_digest(mod.digest());
  }
  return spec;
}

std::string url(const std::string& host, uint32_t port) {
  return fmt::format("http://{}:{}", contains(host, ":") ? "[" + host + "]" : host, port);
}

// The key as the engine will see it: the flag beats the variable, and the flag may name a variable.
std::string api_key(const Engine& engine, const v1::Launch& launch, const Command& command) {
  const std::optional<Word> flag = command.value(engine.flag_for("api_key"));
  if (flag && flag->literal) return flag->value;
  for (const v1::Variable& given : launch.env()) {
    if (flag ? flag->value == "$" + given.name() || flag->value == "${" + given.name() + "}"
             : given.name() == engine.api_key_variable()) {
      return given.value();
    }
  }
  return {};
}

// Listing the model proves nothing: engines do that, and pass their health checks, while unable to produce a token.
v1::Probe completion_probe(const v1::Launch& launch, const std::string& key) {
  v1::Probe probe;
  probe.set_base_url(url(launch.host().empty() ? "127.0.0.1" : launch.host(), launch.port()));
  probe.set_bearer_token(key);
  probe.set_models_path("/v1/models");
  const auto add = [&](const char* path, const char* body, const char* expect) {
    v1::Probe::Request& request = *probe.add_requests();
    request.set_path(path);
    request.set_body(body);
    request.set_expect(expect);
  };
  add("/v1/completions", R"({"prompt":"Hello","max_tokens":1})", "/choices/0");
  add("/v1/chat/completions", R"({"messages":[{"role":"user","content":"Hello"}],"max_tokens":1})", "/choices/0");
  add("/v1/embeddings", R"({"input":"Hello"})", "/data/0/embedding");
  add("/v1/rerank", R"({"query":"Hello","documents":["Hello"]})", "/results/0");
  return probe;
}

}  // namespace

Result<v1::Plan> plan_attempt(const std::string& workload, const v1::Launch& launch, const std::vector<Host>& hosts,
                              uint32_t master_port) {
  const Engine& engine = *TRY(find_engine(launch.engine()));
  const Command shared = TRY(engine.parse(launch.command()));
  const Network network = TRY(derive_network(hosts));
  const auto count = static_cast<uint32_t>(hosts.size());

  v1::Plan plan;
  plan.set_endpoint(url(launch.host().empty() ? hosts.front().inventory.address() : launch.host(), launch.port()));
  plan.set_network(network.description);
  for (const std::string& warning : network.warnings) plan.add_warnings(warning);
  for (uint32_t number = 0; number < count; ++number) {
    v1::RankPlan& rank = *plan.add_ranks();
    *rank.mutable_spec() = rank_spec(engine, launch, hosts[number]);
    rank.mutable_spec()->set_workload(workload);
    rank.mutable_spec()->set_rank(number);
    add_variables(engine, launch, hosts[number], network.ranks[number], rank);
    check_named_devices(launch, hosts[number], plan);
    Command command = shared;
    engine.join_ranks(command, {number, count, network.ranks.front().address, master_port});
    rank.mutable_release()->set_command(command.text());
  }

  v1::RankPlan& first = *plan.mutable_ranks(0);
  *first.mutable_release()->mutable_probe() = completion_probe(launch, api_key(engine, launch, shared));
  add_port(*first.mutable_spec(), launch.port(), "the engine's API", "pass -o port=NUMBER");
  if (count > 1) add_port(*first.mutable_spec(), master_port, "the meeting of the ranks", "pass --master-port NUMBER");
  return plan;
}

}  // namespace sparkd::core
