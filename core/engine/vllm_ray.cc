#include "core/engine/registry.h"
#include "core/engine/vllm.h"

namespace sparkd::core {
namespace {

constexpr uint32_t kDashboardPort = 8265;

// vLLM on Ray: every node joins a Ray cluster, and the first alone runs the command.
class VllmRay final : public Vllm {
 public:
  VllmRay() : Vllm("vllm-ray") {}

  void adapt(LaunchBuilder& builder) const override {
    remove_rank_flags(builder.command);
    builder.command.remove({"--data-parallel-address", "-dpa"});
    builder.write("distributed_executor_backend", "ray");
  }

  Result<> finish(LaunchBuilder& builder) const override {
    TRY(Vllm::finish(builder));
    const uint32_t replicas = TRY(builder.degree("data_parallel"));
    if (replicas > 1 && !builder.read("data_parallel_backend")) builder.write("data_parallel_backend", "ray");
    if (replicas > 1 && builder.launch.node_count() > replicas) builder.note("replicas_span_nodes", "1");
    if (replicas > 1 && !builder.command.has({"--data-parallel-size-local", "-dpl"}))
      builder.command.append({"--data-parallel-size-local", "1"});
    const Value* dashboard = builder.settings.use("dashboard");
    if (dashboard != nullptr && dashboard->truthy()) {
      builder.note("dashboard_port",
                   std::to_string(TRY(builder.number("dashboard_port", kMaxPort)).value_or(kDashboardPort)));
    }
    return {};
  }

  void plan_rank(RankBuilder& rank) const override {
    add_environment(rank);
    rank.programs = {"ray"};
    if (!rank.note("replicas_span_nodes").empty()) rank.env["VLLM_RAY_DP_PACK_STRATEGY"] = "span";
    rank.env["RAY_AUTH_MODE"] = "token";
    rank.env["RAY_AUTH_TOKEN"] = rank.token;
    // Ray's memory monitor takes a Spark's loaded model for a leak, and kills the worker.
    rank.env["RAY_memory_monitor_refresh_ms"] = "0";
    rank.env["RAY_num_prestart_python_workers"] = "0";
    rank.env["RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO"] = "0";
    const std::string& address = rank.addresses[rank.rank];
    const std::string head = fmt::format("{}:{}", rank.addresses.front(), rank.master_port);
    rank.env["RAY_ADDRESS"] = head;
    rank.env["RAY_NODE_IP_ADDRESS"] = rank.env["RAY_OVERRIDE_NODE_IP_ADDRESS"] = address;
    // By default the object store takes 30% of memory, which the model needs.
    const std::string node = fmt::format(
        "--node-ip-address {} --num-gpus 1 --num-cpus 2 --object-store-memory 1073741824 --disable-usage-stats",
        address);
    if (rank.rank > 0) {
      rank.await_rank(0);
      rank.other_command = fmt::format("ray start --block --address={} {}", head, node);
      return;
    }
    rank.need_master_port();
    keep_own_variables(rank);
    rank.prelude.push_back(
        fmt::format("ray start --head --port {} {} {}", rank.master_port, node, dashboard_flags(rank)));
    if (rank.count() == 1) return;
    rank.prelude.push_back(
        fmt::format("echo 'sparkd: waiting for {0} Ray nodes'; "
                    R"sh(until [ "$(ray status 2>/dev/null | grep -c ' node_')" -ge {0} ]; do sleep 0.2; done)sh",
                    rank.count()));
  }

 private:
  // vLLM copies its variables to the Ray workers, except those in this file. The file gets a folder of its own, since
  // a local rank's usual one is the user's.
  static void keep_own_variables(RankBuilder& rank) {
    Strings names = rank.own_variables;
    names.insert(names.end(), {"RAY_NODE_IP_ADDRESS", "RAY_OVERRIDE_NODE_IP_ADDRESS"});
    constexpr const char* kExport = R"(export VLLM_CONFIG_ROOT="${SPARKD_MODS%/*}/vllm-config")";
    rank.preload.add_exports(kExport);
    rank.prelude.push_back(fmt::format(R"({} && mkdir -p "$VLLM_CONFIG_ROOT" && )"
                                       R"(echo '["{}"]' > "$VLLM_CONFIG_ROOT/ray_non_carry_over_env_vars.json")",
                                       kExport, join(names, R"(", ")")));
  }

  static std::string dashboard_flags(RankBuilder& rank) {
    const auto port = static_cast<uint32_t>(to_integer(rank.note("dashboard_port")).value_or(0));
    if (port == 0) return "--include-dashboard=false";
    rank.need_port(port, "Ray's dashboard", "pass --dashboard-port NUMBER");
    rank.client_ports.push_back(port);
    return fmt::format("--include-dashboard=true --dashboard-host {} --dashboard-port {}",
                       shell_quote(rank.launch.host().empty() ? "0.0.0.0" : rank.launch.host()), port);
  }
};

}  // namespace

const Engine& vllm_ray() {
  static const VllmRay engine;
  return engine;
}

}  // namespace sparkd::core
