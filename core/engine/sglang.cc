#include "core/engine/registry.h"

namespace sparkd::core {
namespace {

using enum Option::Kind;

Options sglang_options() {
  return Options()
      .add(
          kValue,
          "tensor_parallel=--tp[-size]|--tp|--te[nsor-parallel-size] "
          "pipeline_parallel=--pp[-size]|--pi[peline-parallel-size] attn_dp[_size] "
          "data_parallel=--dp[-size]|--dp|--data-p[arallel-size] expert_parallel=--ep-size|--ep|--expert-parallel-size "
          "gpu_memory_utilization=--mem[-fraction-static] max_model_len=--context[-length] "
          "max_num_seqs=--max-running-requests chunked_prefill=--chunked-prefill-size model_revision=--rev[ision] "
          "speculative_draft_model=--speculative-draft-model-path")
      .add(kValue,
           "por[t] hos[t] api_k[ey] dt[ype] quantization kv_cache_d[type] serve[d_model_name] attention_backend "
           "cuda_graph_bs_decode cuda_graph_bs_prefill cuda_graph_max_bs_prefill "
           "chat_template cuda_graph_bs cuda_graph_max_bs cuda_graph_max_bs_decode fp4_gemm_backend "
           "fp8_gemm_backend json_model_override_args load_format mamba_full_memory_ratio mamba_ssm_dtype "
           "max_prefill_tokens max_total_tokens mm_feature_transport model_type moe_runner_backend "
           "num_continuous_decode_steps page_size random_seed reasoning_parser schedule_policy "
           "speculative_algorithm speculative_draft_model_path speculative_draft_model_revision "
           "speculative_dspark_block_size speculative_eagle_topk speculative_num_draft_tokens "
           "speculative_num_steps tokenizer_path tool_call_parser torch_compile_max_bs ")
      .add(kSwitch,
           "disable_decode_cuda_graph "
           "disable_cuda_graph disable_prefill_cuda_graph disable_radix_cache enable_decoder_swa_bounded_replay "
           "enable_dp_at[tention] enable_metrics enable_torch_compile is_embedding trust_remote_code");
}

std::vector<SeriesRule> sglang_series() {
  using enum Measure;
  const Strings ranks{"tp_rank", "pp_rank", "moe_ep_rank"};
  // With priority scheduling, a queue's series without `priority` is the whole, and the others are its parts.
  const Strings ranks_and_parts{"tp_rank", "pp_rank", "moe_ep_rank", "priority"};
  return {{kPromptTokens, {"sglang:prompt_tokens_total"}},
          {kGenerationTokens, {"sglang:generation_tokens_total"}},
          {kReportedRate, {"sglang:gen_throughput"}, ranks},
          {kRequests, {"sglang:num_requests_total"}},
          {kRunning, {"sglang:num_running_reqs"}, ranks_and_parts},
          {kWaiting, {"sglang:num_queue_reqs"}, ranks_and_parts},
          {kKvUsage, {"sglang:token_usage"}, ranks},
          {kPrefixQueries, {"sglang:prompt_tokens_total"}},
          {kPrefixHits, {"sglang:cached_tokens_total"}},
          {kPrefixHitRatio, {"sglang:cache_hit_rate"}, ranks},
          {kAcceptance, {"sglang:spec_accept_rate"}, ranks},
          {kPreemptions, {"sglang:num_retracted_requests_total", "sglang:num_retracted_reqs_total"}, ranks},
          {kFirstToken, {"sglang:time_to_first_token_seconds"}},
          {kBetweenTokens, {"sglang:inter_token_latency_seconds", "sglang:time_per_output_token_seconds"}}};
}

LogRules sglang_log_rules() {
  return {phase("meeting the other ranks", v1::RENDEZVOUS, "Init (?:torch distributed|parallel) begin"),
          phase("loading weights", v1::WEIGHTS, R"((?i:loading)[\w ]* shards: +(\d+)%)"),
          phase("loading weights", v1::WEIGHTS, "Load weight begin"),
          phase("allocating the KV cache", v1::PROFILE, "Load weight end|FlashInfer autotune completed"),
          phase("autotuning", v1::AUTOTUNE, R"(\[AutoTuner\]: Tuning[^%]*: +(\d+)%)"),
          phase("autotuning", v1::AUTOTUNE, "Running FlashInfer autotune"),
          phase("compiling", v1::COMPILE, R"(Compiling num tokens[^:]*: +(\d+)%)"),
          phase("capturing CUDA graphs", v1::GRAPHS, R"(Capturing (?:batches|prefill shape)[^:]*: +(\d+)%)"),
          phase("capturing CUDA graphs", v1::GRAPHS, "Capture .*(?i:cuda) graph begin"),
          phase("warming up", v1::FIRST_REPLY, "Uvicorn running on"),
          choice("attention backend", R"(server_args=.*[ ({]'?attention_backend(?:=|': )'(\w+)')"),
          choice("attention backend", R"(Attention backend not [\w ]+\. Use (\w+) backend)"),
          choice("KV capacity", R"(\bmax_total_num_tokens=(\d+))", "\\1 tokens"),
          choice(kTunedFileSubject, R"(Using MoE kernel config from .*/(E=[^/]*\.json))", "\\1 is used"),
          fallback(kTunedFileSubject, R"(Using default MoE kernel config.*?(E=\d+,N=\d+,[^/]*?\.json))",
                   "\\1 is wanted and missing"),
          fallback("fallback", R"(\] ([^=]*(?i:falling back|fall ?back to).*))")};
}

// SGLang's server and scheduler initialise CUDA as they are imported, so only the libraries beneath them are preloaded.
v1::Preload sglang_preload(const v1::Inventory& node) {
  v1::Preload preload;
  for (const char* name : {"sglang", "sglang.cli.main"}) preload.add_modules(name);
  for (const char* name : {"torch", "triton", "transformers"}) preload.add_late_modules(name);
  preload.add_plugin_groups("sglang.srt.plugins");
  preload.set_children(std::max(1U, node.gpus()) + 1);  // The schedulers and the detokenizer.
  return preload;
}

// SGLang spans nodes with data parallelism only as DP attention, which divides the TP ranks among themselves. Without
// that, each replica is a server of its own.
class Sglang final : public Engine {
 public:
  Sglang()
      : Engine({.id = "sglang",
                .display_name = "sglang",
                .runtimes = {"sglang"},
                .programs = {{"sglang", "serve"}, {"-m", "sglang.launch_server"}},
                .model_flag = {"--model-path", "--model-p[ath]", "--model"},
                .image = "scitrera/dgx-spark-sglang:latest",
                .host = "127.0.0.1",
                .port = 30000,
                .shards_heads = true,
                .options = sglang_options(),
                .tuned_variable = "SGLANG_MOE_CONFIG_DIR",
                .tuned_by_triton = true,
                .cache_folders = {".cache/flashinfer", ".cache/sglang", ".triton", kDriverCache},
                .cache_variables = {{"TORCHINDUCTOR_CACHE_DIR", ".cache/sglang/inductor"},
                                    {"CUTE_DSL_CACHE_DIR", ".cache/sglang/cute_dsl"}},
                .python_package = "sglang",
                .longer_context_variables = {"SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN", "SGLANG_IS_IN_CI"},
                .series = sglang_series(),
                .log_rules = sglang_log_rules}) {}

  void add_built_in_settings(Settings& settings, const v1::Inventory& node) const override {
    if (is_spark(node)) settings.set("gpu_memory_utilization", text_value("0.8"), Settings::Origin::kBuiltIn);
  }

  Result<Strings> generate(const std::string& model) const override {
    return Strings{"sglang", "serve", "--model-path", model};
  }

  void adapt(LaunchBuilder& builder) const override {
    builder.command.remove({"--nnodes", "--nn[odes]", "--node[-rank]", "--dist-i[nit-addr]", "--nccl-i[nit-addr]"});
    // DP attention decides the node count, so a default for it counts even without a placeholder.
    const Value* attention = builder.settings.use("enable_dp_attention");
    if (attention != nullptr) traits.options.find("enable_dp_attention")->write(builder.command, *attention);
  }

  Result<uint32_t> node_count(const LaunchBuilder& builder) const override {
    const uint32_t count = TRY(Engine::node_count(builder));
    return count / (has_old_dp_attention(builder.command) ? TRY(builder.degree("data_parallel")) : 1);
  }

  Result<> finish(LaunchBuilder& builder) const override {
    const Value* metrics = builder.settings.use("enable_metrics");
    if ((metrics != nullptr ? metrics->truthy() : builder.command.recognised()) &&
        !builder.command.has({"--enable-metrics"})) {
      builder.command.append({"--enable-metrics"});
      if (metrics == nullptr) builder.launch.add_optional_flags("--enable-metrics");
    }
    const uint32_t replicas = TRY(builder.degree("data_parallel"));
    if (replicas == 1 || has_old_dp_attention(builder.command)) return {};
    builder.note("replicas", std::to_string(replicas));
    builder.warnings.push_back(fmt::format(
        "without DP attention, SGLang's {} replicas are separate servers, each with its own endpoint", replicas));
    return {};
  }

  void plan_rank(RankBuilder& rank) const override {
    rank.env["PYTHONUNBUFFERED"] = "1";
    if (rank.node.gpus() > 0) rank.env["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True";
    if (is_spark(rank.node)) rank.env["CUTE_DSL_ARCH"] = "sm_121a";
    rank.preload = sglang_preload(rank.node);
    const auto size = static_cast<uint32_t>(rank.count() / to_integer(rank.note("replicas")).value_or(1));
    const uint32_t within = rank.rank % size;
    rank.serves = within == 0;
    if (size != rank.count()) rank.command.remove(flag_for("data_parallel"));
    if (size == 1) return;
    rank.env["NCCL_CUMEM_ENABLE"] = "0";
    // SGLang spells it so. Sparks differ in their free memory.
    rank.env["SGLANG_ENABLE_TP_MEMORY_INBALANCE_CHECK"] = "0";
    rank.env["SGLANG_HOST_IP"] = rank.addresses[rank.rank];
    rank.command.append({"--dist-init-addr", fmt::format("{}:{}", rank.addresses[rank.rank - within], rank.master_port),
                         "--nnodes", std::to_string(size), "--node-rank", std::to_string(within)});
    if (within != 0) return;
    for (const uint32_t offset : rendezvous_ports(rank.command)) rank.need_master_port(offset);
  }

  std::vector<uint32_t> rendezvous_ports(const Command& command) const override {
    if (!has_old_dp_attention(command) && !command.has(flag_for("attn_dp_size"))) return {0};
    return {0, 1, 2, 3, 4, 5, 6, 13};
  }

 private:
  // --enable-dp-attention takes its degree from --dp-size. --attn-dp-size has replaced both.
  bool has_old_dp_attention(const Command& command) const { return command.has(flag_for("enable_dp_attention")); }
};

}  // namespace

const Engine& sglang() {
  static const Sglang engine;
  return engine;
}

}  // namespace sparkd::core
