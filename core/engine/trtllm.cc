#include "core/engine/registry.h"
#include "core/recipe/json.h"
#include "core/text/ipv4.h"

namespace sparkd::core {
namespace {

using enum Option::Kind;

constexpr const char* kLauncher = "trtllm-llmapi-launch";
constexpr int64_t kStackBytes = 67'108'864;
constexpr const char* kExtraFile = "\"${SPARKD_MODS%/*}/extra-llm-api-config.yml\"";

// Settings that have no flag, and their places in the file of extra options.
constexpr const char* kExtraOptions =
    "print_iter_log=print_iter_log free_gpu_memory_fraction=kv_cache_config.free_gpu_memory_fraction "
    "kv_cache_dtype=kv_cache_config.dtype kv_cache_enable_block_reuse=kv_cache_config.enable_block_reuse "
    "cuda_graph_padding=cuda_graph_config.enable_padding cuda_graph_max_batch_size=cuda_graph_config.max_batch_size "
    "moe_backend=moe_config.backend";

// Each flag's first spelling is the one that every version knows.
Options trtllm_options() {
  return Options()
      .add(kValue,
           "port host backend tokenizer tensor_parallel=--tp_size|--tensor_parallel_size "
           "pipeline_parallel=--pp_size|--pipeline_parallel_size context_parallel=--cp_size|--context_parallel_size "
           "expert_parallel=--ep_size|--moe_expert_parallel_size max_model_len=--max_seq_len "
           "max_num_tokens=--max_num_tokens max_batch_size=--max_batch_size "
           "kv_cache_free_gpu_memory_fraction=--kv_cache_free_gpu_memory_fraction|--free_gpu_memory_fraction")
      .add(kSwitch, "trust_remote_code=--trust_remote_code");
}

// Returns the subnet that has every rank's address, or "". mpirun gives its own settings to all ranks, and an interface
// may have another name on each node.
std::string common_subnet(const RankBuilder& rank) {
  for (const v1::Interface& interface : rank.node.interfaces()) {
    for (const v1::Address& it : interface.addresses()) {
      const auto inside = [&](const std::string& other) { return same_subnet(it.ip(), other, it.prefix_length()); };
      if (it.ip() != rank.addresses[rank.rank] || it.prefix_length() == 0 || it.prefix_length() > 31 ||
          !std::ranges::all_of(rank.addresses, inside))
        continue;
      return cidr_text(ipv4_text(parse_ipv4(it.ip()).value_or(0) & (~0U << (32 - it.prefix_length()))),
                       it.prefix_length());
    }
  }
  return "";
}

// Open MPI 4 reads its launcher's settings as OMPI_MCA_*, and 5 as PRTE_MCA_*. They are variables so that they reach a
// recipe's own mpirun too.
void set_up_mpi(RankBuilder& rank) {
  for (const char* name :
       {"OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "PRTE_ALLOW_RUN_AS_ROOT",
        "PRTE_ALLOW_RUN_AS_ROOT_CONFIRM", "OMPI_MCA_plm_rsh_no_tree_spawn", "PRTE_MCA_plm_ssh_no_tree_spawn",
        "OMPI_MCA_orte_leave_session_attached", "PRTE_MCA_prte_leave_session_attached"})
    rank.env[name] = "1";
  if (const std::string subnet = common_subnet(rank); !subnet.empty()) {
    for (const char* name : {"OMPI_MCA_btl_tcp_if_include", "OMPI_MCA_oob_tcp_if_include", "PRTE_MCA_prte_if_include"})
      rank.env[name] = subnet;
  }
  rank.env["SPARKD_MPI_PORT"] = std::to_string(rank.master_port);
  rank.env["SPARKD_MPI_TOKEN"] = rank.token;
  if (rank.rank > 0) return;
  rank.prelude.push_back(fmt::format(
      R"(export OMPI_MCA_plm_rsh_agent="$SPARKD_DIR/entry mpi-start" OMPI_MCA_orte_default_hostfile="${{SPARKD_MODS%/*}}/hostfile" && )"
      R"(export PRTE_MCA_plm_ssh_agent="$OMPI_MCA_plm_rsh_agent" PRTE_MCA_prte_default_hostfile="$OMPI_MCA_orte_default_hostfile" && )"
      R"(printf '%s slots=1\n' {} > "$OMPI_MCA_orte_default_hostfile")",
      join(rank.addresses, " ")));
}

class Trtllm final : public Engine {
 public:
  Trtllm()
      : Engine({.id = "trtllm",
                .display_name = "trtllm",
                .runtimes = {"trtllm"},
                .programs = {{"trtllm-serve"}},
                .image = "nvcr.io/nvidia/tensorrt-llm/release:latest",
                .host = "127.0.0.1",
                .options = trtllm_options(),
                .cache_folders = {".cache/flashinfer", ".cache/tensorrt_llm", ".triton", kDriverCache},
                .metrics_path = ""}) {}

  // Expert parallelism divides the tensor-parallel ranks anew, and adds none.
  Result<uint32_t> node_count(const LaunchBuilder& builder) const override {
    uint32_t count = 1;
    for (const char* key : {"tensor_parallel", "pipeline_parallel", "context_parallel"})
      count *= TRY(builder.degree(key));
    return count;
  }

  // Only the first rank runs the command. trtllm-llmapi-launch turns the others into its workers.
  void plan_rank(RankBuilder& rank) const override {
    if (rank.count() == 1) return;
    set_up_mpi(rank);
    rank.env["NCCL_CUMEM_ENABLE"] = "0";
    rank.programs = {"mpirun"};
    if (rank.rank > 0) {
      rank.need_master_port();
      rank.other_command = "\"$SPARKD_DIR\"/entry mpi-wait " + rank.addresses[rank.rank];
      return;
    }
    if (contains(rank.command.text(), "mpirun") || contains(rank.command.text(), "mpiexec")) return;
    // With two ranks or fewer, mpirun would bind each to one core.
    rank.command.prefix(fmt::format("mpirun -np {} --bind-to none{}", rank.count(),
                                    contains(rank.command.text(), kLauncher) ? "" : fmt::format(" {}", kLauncher)));
  }

  Result<> finish(LaunchBuilder& builder) const override {
    auto& limits = *builder.launch.mutable_sandbox()->mutable_ulimits();
    if (builder.launch.node_count() > 1 && std::ranges::count(limits, "stack", &v1::Ulimit::name) == 0) {
      v1::Ulimit& stack = *limits.Add();
      stack.set_name("stack");
      stack.set_soft(kStackBytes);
      stack.set_hard(kStackBytes);
    }
    if (builder.generated && !builder.read("backend")) builder.write("backend", "pytorch");
    // A command may name the place where sparkrun writes the file.
    const std::optional<Word> own = builder.command.value({"--extra_llm_api_options", "--config"});
    if (own && own->value != "/tmp/extra-llm-api-config.yml") return {};
    Value extra;
    for (const std::string& entry : words_of(kExtraOptions)) {
      const Value* value = builder.settings.use(split(entry, '=').front());
      if (value == nullptr) continue;
      Value* place = &extra;
      for (const std::string& name : split(split(entry, '=').back(), '.')) place = &place->member(name);
      const std::string key = place->key;
      *place = value->is_scalar() ? plain_value(value->text) : *value;
      place->key = key;
    }
    if (extra.is_null()) return {};
    // Before 1.2, the file's kv_cache_config replaces all of the flags'.
    if (const auto fraction = builder.read("kv_cache_free_gpu_memory_fraction");
        fraction && to_number(*fraction) && extra.find("kv_cache_config") != nullptr) {
      Value& place = extra.member("kv_cache_config").member("free_gpu_memory_fraction");
      const std::string key = place.key;
      if (place.is_null()) (place = plain_value(*fraction)).key = key;
    }
    builder.launch.add_prelude(
        fmt::format("printf '%s\\n' {} > {}", shell_quote(json_text(extra)), own ? own->value : kExtraFile));
    if (!own) builder.command.append_shell_text(fmt::format("--extra_llm_api_options {}", kExtraFile));
    return {};
  }
};

}  // namespace

const Engine& trtllm() {
  static const Trtllm engine;
  return engine;
}

}  // namespace sparkd::core
