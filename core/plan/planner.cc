#include "core/plan/planner.h"

#include "core/admission/demand.h"
#include "core/engine/registry.h"
#include "core/plan/binding.h"
#include "core/plan/fabric.h"
#include "core/plan/hooks.h"
#include "core/plan/models.h"
#include "core/plan/probe.h"
#include "core/plan/question.h"
#include "core/plan/start_up.h"
#include "core/plan/variables.h"
#include "core/recipe/env_tokens.h"

namespace sparkd::core {
namespace {

v1::Sandbox sandbox_on(const Host& host, const v1::Launch& launch, bool loads_model) {
  v1::Sandbox sandbox = launch.sandbox();
  for (const v1::Setting& own : launch.node_images()) {
    if (!has_name(host, own.key()) || own.value() == sandbox.image()) continue;
    sandbox.set_image(own.value());
    sandbox.clear_image_source();
    sandbox.clear_image_advice();
  }
  const auto drop = [](auto& mounts, const auto& unwanted) {
    mounts.erase(std::remove_if(mounts.begin(), mounts.end(), unwanted), mounts.end());
  };
  // Recipes ask for the RDMA devices as a matter of course. A rank gets them where its node has them.
  drop(*sandbox.mutable_devices(), [](const v1::Mount& it) { return it.source().starts_with("/dev/infiniband"); });
  if (!loads_model)
    drop(*sandbox.mutable_mounts(),
         [&](const v1::Mount& it) { return launch.model_folder().starts_with(it.source()); });
  if (!launch.runtime_cache().empty()) {
    v1::Mount& mount = *sandbox.add_mounts();
    mount.set_source(launch.runtime_cache());
    mount.set_target(kRuntimeCache);
    mount.set_create(true);
  }
  return sandbox;
}

class Planner {
 public:
  Planner(const Engine& engine, const v1::Launch& launch, const std::vector<Host>& hosts, const PlanContext& context,
          const Network& network, const Command& shared)
      : engine_(engine),
        launch_(launch),
        hosts_(hosts),
        context_(context),
        network_(network),
        bindings_(bind_ranks(engine, launch, shared, hosts, context)) {}

  Result<v1::Plan> plan(const Command& shared) const {
    v1::Plan plan;
    if (!launch_.has_job()) plan.set_endpoint(endpoint(0));
    *plan.mutable_fabric() = network_.use;
    plan.set_gateway_only(launch_.gateway_only());
    plan.set_network(network_.description);
    plan.mutable_warnings()->Assign(network_.warnings.begin(), network_.warnings.end());
    *plan.mutable_supervision() = launch_.supervision();
    if (!launch_.has_job()) *plan.mutable_demand() = demand_of(engine_, launch_, shared);
    plan_start_up(engine_, launch_, shared, plan);
    Strings addresses;
    for (const RankNetwork& rank : network_.ranks) addresses.push_back(rank.address);
    for (uint32_t number = 0; number < hosts_.size(); ++number) {
      v1::Launch bound = launch_;
      bound.set_host(bindings_[number]);
      RankBuilder builder{bound,           hosts_[number].inventory, number,         addresses,
                          own_variables(), context_.master_port,     context_.token, shared};
      builder.serves = number == 0;
      engine_.plan_rank(builder);
      if (launch_.has_job()) turn_into_job(builder);
      if (builder.serves) {
        TRY(at(hosts_[number].name, rebind(engine_, launch_, builder)));
        if (launch_.host().empty() && !bindings_[number].empty()) plan.set_bound_narrowly(true);
        builder.need_port(launch_.port(), "the engine's API", "choose another with --port");
        if (number > 0) plan.add_other_endpoints(endpoint(number));
      }
      v1::RankPlan& rank = *plan.add_ranks();
      *rank.mutable_spec() = spec_of(builder);
      *rank.mutable_release() = release_of(builder);
      add_variables(builder, rank);
      pin_model(rank);
      plan_rank_start_up(engine_, builder, plan, rank);
      plan_question(engine_, builder, plan, rank);
      if (builder.serves || number == 0) rank.add_client_ports(launch_.port());
      rank.mutable_client_ports()->Add(builder.client_ports.begin(), builder.client_ports.end());
    }
    settle_transport(engine_, launch_, plan);
    if (context_.closed) warn_of_open_ports(launch_, hosts_, plan);
    check_named_devices(launch_, hosts_, plan);
    for (const v1::Setting& own : launch_.node_images()) {
      if (std::ranges::any_of(hosts_, [&](const Host& it) { return has_name(it, own.key()); })) continue;
      plan.add_warnings(fmt::format("`containers` names the host {}, which runs no rank", own.key()));
    }
    return plan;
  }

 private:
  std::string endpoint(uint32_t rank) const {
    return url_of(bindings_[rank].empty() ? hosts_[rank].inventory.address() : bindings_[rank], launch_.port());
  }

  // The command stays as it first ran. Only the snapshot that the node gives it is fixed.
  void pin_model(v1::RankPlan& rank) const {
    for (v1::Model& model : *rank.mutable_spec()->mutable_models()) {
      if (context_.model_commit.empty() || !model.served() ||
          (model.unmanaged() && rank.release().cached_command().empty()))
        continue;
      model.set_revision(context_.model_commit);
      model.set_required(true);
    }
  }

  // A job keeps only the variables from what the engine has planned.
  void turn_into_job(RankBuilder& builder) const {
    const v1::Job& job = launch_.job();
    builder.serves = false;
    builder.prelude.clear();
    builder.ports.clear();
    builder.client_ports.clear();
    if (builder.rank == 0 && builder.count() > 1) builder.need_master_port();
    builder.other_command = job.nccl_probe() ? ":" : job.command();
    // The command becomes a function, so that the secrets in it can still be found and masked.
    if (job.timeout_s() > 0)
      builder.other_command =
          fmt::format("sparkd_job() {{\n{}\n}}\nexport -f sparkd_job\ntimeout -k 5 {} bash -c sparkd_job",
                      job.command(), job.timeout_s());
    // These are torchrun's names.
    builder.env.insert({{"RANK", std::to_string(builder.rank)},
                        {"LOCAL_RANK", "0"},
                        {"WORLD_SIZE", std::to_string(builder.count())},
                        {"MASTER_ADDR", builder.addresses.front()},
                        {"MASTER_PORT", std::to_string(builder.master_port)}});
  }

  HookSite site_of(uint32_t rank) const {
    return {context_.workload, context_.group, endpoint(0), rank, hosts_[rank].inventory.address()};
  }

  Strings own_variables() const {
    Strings names;
    for (const auto& [name, value] : network_.ranks.front().env) names.push_back(name);
    for (const v1::Variable& given : launch_.env()) {
      if ((!given.tokens().empty() || given.expand()) && !has(names, given.name())) names.push_back(given.name());
    }
    return names;
  }

  v1::RankSpec spec_of(const RankBuilder& builder) const {
    v1::RankSpec spec;
    spec.set_workload(context_.workload);
    spec.set_rank(builder.rank);
    spec.set_offline(launch_.offline());
    spec.set_job(launch_.has_job());
    spec.set_finite(launch_.has_job());
    if (launch_.job().has_image()) *spec.mutable_new_image() = launch_.job().image();
    *spec.mutable_sandbox() = sandbox_on(hosts_[builder.rank], launch_, builder.loads_model);
    spec.set_gpus(builder.node.gpus() > 0 && launch_.sandbox().gpus() != v1::Sandbox::NONE);
    spec.set_frees_page_cache(!launch_.job().nccl_probe() && spec.gpus() && is_spark(builder.node));
    if (launch_.supervision().has_memory_floor_bytes())
      spec.set_memory_floor_bytes(launch_.supervision().memory_floor_bytes());
    *spec.mutable_rdma_device_files() = builder.node.rdma_device_files();
    if (spec.gpus() && launch_.sandbox().gpus() == v1::Sandbox::ALL)
      *spec.mutable_gpu_device_files() = builder.node.gpu_device_files();
    if (!launch_.no_caches())
      spec.mutable_caches()->Assign(engine_.traits.cache_folders.begin(), engine_.traits.cache_folders.end());
    spec.mutable_ports()->Assign(builder.ports.begin(), builder.ports.end());
    for (const v1::Blob& file : launch_.tuned()) (*spec.add_files() = file).set_name("tuned/" + file.name());
    *spec.mutable_steps() = launch_.before();
    for (const v1::Blob& mod : launch_.mods()) {
      v1::Step& step = *spec.add_steps();
      step.set_name(mod.name());
      step.set_digest(mod.digest());
    }
    for (const v1::Variable& given : launch_.env()) spec.add_recipe_variables(given.name());
    for (v1::Variable& told : hook_variables(launch_, site_of(builder.rank))) *spec.add_step_env() = std::move(told);
    for (const v1::Model& model : launch_.models()) {
      if (!model.ranks().empty() && !has(model.ranks(), builder.rank)) continue;
      v1::Model& own = *spec.add_models() = model;
      own.set_required(model.required() && builder.loads_model);
      own.set_unmanaged(model.unmanaged() || !builder.loads_model);
    }
    if (builder.loads_model && !launch_.model_folder().empty()) spec.add_required_paths(launch_.model_folder());
    return spec;
  }

  v1::Release release_of(RankBuilder builder) const {
    v1::Release release;
    *release.mutable_prelude() = launch_.prelude();
    for (const std::string& line : builder.prelude) release.add_prelude(line);
    release.set_command(builder.other_command.empty() ? builder.command.text() : builder.other_command);
    if (builder.serves) *release.mutable_probe() = readiness_probe(engine_, builder.launch, builder.command);
    for (const LogRules& rules : {fast_start_rules(), engine_.traits.log_rules(), nccl_rules()})
      release.mutable_log_rules()->Add(rules.begin(), rules.end());
    for (const v1::Step& step : launch_.after()) {
      if (builder.rank == 0) *release.add_after() = finish_hook(step, launch_, site_of(0));
    }
    const bool from_cache = builder.other_command.empty() && served_model(launch_) != nullptr;
    if (from_cache && engine_.use_cached_model(builder, launch_.models(0)))
      release.set_cached_command(builder.command.text());
    return release;
  }

  // In rising precedence, the variables come from the network, the engine's defaults, and the recipe and -e.
  void add_variables(const RankBuilder& builder, v1::RankPlan& rank) const {
    const Environment tokens{
        {"num_nodes", std::to_string(hosts_.size())},    {"node_rank", std::to_string(builder.rank)},
        {"node_host", builder.node.address()},           {"cluster_id", context_.workload},
        {"model_revision", model_commit_of(launch_)},    {"model_path", model_path_of(launch_)},
        {"runtime_cache_dir", runtime_cache_of(launch_)}};
    const std::string& tuned = engine_.traits.tuned_variable;
    std::map<std::string, v1::Variable> own;
    for (const auto& [name, value] : builder.env) own[name] = make_variable(name, value);
    for (const auto& [name, value] : cache_variables(engine_, builder)) own[name] = make_variable(name, value, true);
    if (!launch_.tuned().empty()) own[tuned] = make_variable(tuned, "$SPARKD_DIR/tuned", true);
    for (const v1::Variable& given : launch_.env()) own[given.name()] = fill_launch_tokens(given, tokens);
    std::set<std::string> late;
    for (const auto& [name, value] : network_.ranks[builder.rank].env) {
      if (own.emplace(name, make_variable(name, value)).second) late.insert(name);
    }
    assign_variables(own, late, rank);
  }

  const Engine& engine_;
  const v1::Launch& launch_;
  const std::vector<Host>& hosts_;
  const PlanContext& context_;
  const Network& network_;
  const Strings bindings_;
};

}  // namespace

std::vector<uint32_t> rendezvous_ports(const v1::Launch& launch) {
  const Engine& engine = *find_engine(launch.engine()).value_or(&generic());
  const Result<Command> command = engine.parse(launch.command());
  return command ? engine.rendezvous_ports(*command) : std::vector<uint32_t>{0};
}

uint32_t first_master_port(const v1::Launch& launch) {
  return launch.master_port() != 0 ? launch.master_port()
                                   : find_engine(launch.engine()).value_or(&generic())->traits.first_master_port;
}

Result<v1::Plan> plan_attempt(const v1::Launch& launch, const std::vector<Host>& hosts, const PlanContext& context) {
  const Engine& engine = *TRY(find_engine(launch.engine()));
  const Command shared = TRY(engine.parse(launch.command()));
  const Network network = TRY(derive_network(hosts, transport_for(engine, launch, context)));
  v1::Plan plan = TRY(Planner(engine, launch, hosts, context, network, shared).plan(shared));
  TRY(plan_nccl_probe(
      engine, launch, hosts,
      {0, static_cast<uint32_t>(hosts.size()), network.ranks.front().address, context.master_port, context.group},
      plan));
  return plan;
}

}  // namespace sparkd::core
