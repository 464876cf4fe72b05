#include "core/engine/vllm.h"

#include "core/engine/registry.h"

namespace sparkd::core {
namespace {

using enum Option::Kind;

Options vllm_options() {
  return Options()
      .add(kValue,
           "tensor_parallel=--te[nsor-parallel-size]|-tp|--tp pipeline_parallel=--pi[peline-parallel-size]|-pp "
           "data_parallel=--data-parallel-si[ze]|-dp model_revision=--rev[ision] "
           "prefill_context_parallel_size=--prefill-con[text-parallel-size]|-pcp quantization=--q[uantization]|-q "
           "api_server_count=--api-server-count|-asc attention_config=--attention-config|-ac "
           "compilation_config=--compilation-config|-cc speculative_config=--speculative-config|-sc "
           "data_parallel_backend=--data-parallel-backend|-dpb data_parallel_rpc_port=--data-parallel-rpc-port|-dpp "
           "decode_context_parallel_size=--decode-context-parallel-size|-dcp")
      .add(kWords, "ser[ved_model_name]")
      .add(kValue,
           "por[t] hos[t] api_k[ey] max_mo[del_len] gp[u_memory_utilization] max_num_batched_tokens max_num_seqs "
           "dt[ype] kv_cache_d[type] seed additional_config all2all_backend allowed_local_media_path "
           "allowed_media_domains attention_backend block_size chat_template "
           "chat_template_content_format code_revision config_format convert cpu_offload_g[b] "
           "cudagraph_capture_sizes dcp_comm_backend decode_refill_target default_chat_template_kwargs "
           "distributed_e[xecutor_backend] distributed_timeout_seconds dow[nload_dir] engram_config "
           "gdn_decode_kernel gdn_prefill_backend generation_config gpu_memory_utilization_gb hf_config_path "
           "hf_overrides jit_monitor_mode kda_prefill_backend kernel_config kv_cache_memory_bytes "
           "kv_offloading_backend kv_offloading_size kv_transfer_config limit_mm_per_prompt linear_backend "
           "loa[d_format] logits_processors long_prefill_token_threshold lora_m[odules] mamba_backend "
           "mamba_block_size mamba_cache_dtype mamba_cache_mode mamba_ssm_cache_dtype max_cudagraph_capture_size "
           "max_logprobs max_lora_rank max_loras max_parallel_prefills media_io_kwargs mm_encoder_attn_backend "
           "mm_encoder_tp_mode mm_processor_cache_gb mm_processor_cache_type mm_processor_kwargs model_impl "
           "model_loader_extra_config moe_backend num_gpu_blocks_override optimization_level "
           "otlp_traces_endpoint override_generation_config performance_mode pooler_config "
           "prefill_compute_half_life prefill_compute_share prefill_policy prefill_schedule_interval "
           "prefix_cache_retention_interval prefix_caching_hash_algo prefix_match_unit reasoning_config "
           "reasoning_parser reasoning_parser_plugin recurrent_checkpoint_policy runner "
           "safetensors_load_strategy scheduling_policy shutdown_timeout stream_interval "
           "structured_outputs_config swap_space tokenizer tokenizer_mode tokenizer_r[evision] tool_call_parser "
           "tool_parser_plugin uvicorn_log_level video_pruning_rate ")
      .add(kSwitch,
           "disable_custom_all_reduce disable_hybrid_kv_cache_manager disable_log_stats "
           "disable_sliding_window disable_uvicorn_access_log enable_auto_tool_choice "
           "enable_expert_parallel=--enable-exp[ert-parallel]|-ep "
           "enable_force_include_usage enable_log_requests enable_lora enable_mamba_shared_prefix_checkpoint "
           "enable_prompt_tokens_details enable_request_id_headers enable_sl[eep_mode] enforce_eager "
           "language_model_only skip_mm_profiling trust_remote_code ")
      .add(kNegatable,
           "async_scheduling disable_cascade_attn enable_chunked_prefill enable_flashinfer_autotune "
           "enable_prefix_caching scheduler_reserve_full_isl");
}

std::vector<SeriesRule> vllm_series() {
  using enum Measure;
  return {{kPromptTokens, {"vllm:prompt_tokens_total"}},
          {kGenerationTokens, {"vllm:generation_tokens_total"}},
          {kRequests, {"vllm:request_success_total"}},
          {kRunning, {"vllm:num_requests_running"}},
          {kWaiting, {"vllm:num_requests_waiting"}},
          {kKvUsage, {"vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"}},
          {kPrefixQueries, {"vllm:prefix_cache_queries_total", "vllm:gpu_prefix_cache_queries_total"}},
          {kPrefixHits, {"vllm:prefix_cache_hits_total", "vllm:gpu_prefix_cache_hits_total"}},
          {kPrefixHitRatio, {"vllm:gpu_prefix_cache_hit_rate"}},
          {kDraftTokens, {"vllm:spec_decode_num_draft_tokens_total"}},
          {kAcceptedTokens, {"vllm:spec_decode_num_accepted_tokens_total"}},
          {kPreemptions, {"vllm:num_preemptions_total"}},
          {kFirstToken, {"vllm:time_to_first_token_seconds"}},
          {kBetweenTokens, {"vllm:inter_token_latency_seconds", "vllm:time_per_output_token_seconds"}}};
}

LogRules vllm_log_rules() {
  return {
      phase("starting the engine", {}, "Initializing a V[01] LLM engine|headless multiproc executor"),
      phase("meeting the other ranks", v1::RENDEZVOUS, R"(world_size=(?:[2-9]|\d\d+) rank=)"),
      phase("starting the engine", v1::SETUP, "world_size=1 rank="),
      phase(
          "loading weights", v1::WEIGHTS,
          R"((?:Loading \w+ (?:checkpoint shards(?: \(eager\))?|using [\w ]+)|Multi-thread loading shards): +(\d+)%)"),
      phase("loading weights", v1::WEIGHTS, "Starting to load model|Loading model from scratch"),
      phase("profiling", v1::PROFILE, R"(Using \w+ KV cache layout)"),
      phase("profiling", v1::PROFILE, "Model loading took|torch.compile (?:took|takes)|JIT kernel warmup finished"),
      phase("compiling", v1::COMPILE,
            "Starting torch.compile|for vLLM's torch.compile|Dynamo bytecode transform|Compiling a graph|"
            "Directly load|JIT kernel warmup starting"),
      phase("autotuning", v1::AUTOTUNE, R"(\[AutoTuner\]: Tuning[^%]*: +(\d+)%)"),
      phase("autotuning", v1::AUTOTUNE, "Running FlashInfer autotune|Autotuning process starts"),
      // Only the first rank draws the bar that comes next.
      phase("capturing CUDA graphs", v1::GRAPHS, "Autotuning process ends"),
      phase("capturing CUDA graphs", v1::GRAPHS, R"(Capturing [\w -]*CUDA graph[^:]*: +(\d+)%)"),
      phase("warming up", v1::PROFILE, "Graph capturing finished|Warming up model"),
      phase("starting the server", v1::FIRST_REPLY, R"(init engine \(profile)"),
      choice(kMoeBackendSubject, R"(Using '?(\S+?)'? (?:\w+ ){0,2}M[oO]E backend)"),
      choice(kMoeBackendSubject, R"(Using (\S+(?: \S+)?) backend for \w+ MoE)"),
      choice("attention backend",
             R"(Using (?:AttentionBackendEnum\.)?([A-Z][A-Z0-9_]+) (?:attention )?backend(?:\.| out|$))"),
      choice("attention backend", "Using ([A-Za-z ]+) backend on V1 engine"),
      choice("KV capacity",
             R"(KV cache size: ([\d,]+ tokens)(?:, Maximum concurrency for ([\d,]+) tokens per request: ([\d.]+)x))",
             "\\1, or \\3 requests of \\2"),
      choice("KV capacity", R"(KV cache size: ([\d,]+ tokens))"),
      choice("KV memory", R"(Available KV cache memory: ([\d.]+ GiB))"),
      choice(kTunedFileSubject, R"(Using configuration from \S*/(E=[^/]*\.json) for MoE layer)", "\\1 is used"),
      fallback(kTunedFileSubject, R"(Using default MoE config\..*?(E=\d+,N=\d+,[^/]*?\.json))",
               "\\1 is wanted and missing"),
      fallback("kernel", R"(does not have native support for (FP\d))", "no native \\1 kernel is used, but Marlin"),
      fallback("fallback", R"((?:INFO|WARNING) [^\]]*\] ([^=]*(?i:falling back|fall(?:s)? ?back to).*))")};
}

EngineTraits vllm_traits(const std::string& id) {
  return {.id = id,
          .display_name = id,
          .runtimes = id == "vllm" ? Strings{"vllm-distributed", "vllm"} : Strings{"vllm-ray", "eugr-vllm"},
          .programs = {{"vllm", "serve"},
                       {"-m", "vllm.entrypoints.openai.api_server"},
                       {"-m", "vllm.entrypoints.cli.main", "serve"}},
          .model_flag = {"--model"},
          .image = "ghcr.io/spark-arena/dgx-vllm-eugr-nightly-tf5:latest",
          .shards_heads = true,
          .checks_free_memory = true,
          .options = vllm_options(),
          .tuned_variable = "VLLM_TUNED_CONFIG_FOLDER",
          .api_key_variable = "VLLM_API_KEY",
          .cache_folders = {".cache/vllm", ".cache/flashinfer", ".cache/b12x", ".triton", ".tilelang", kDriverCache},
          .cache_variables = {{"TORCHINDUCTOR_CACHE_DIR", ".cache/vllm/inductor"},
                              {"CUTE_DSL_CACHE_DIR", ".cache/vllm/cute_dsl"}},
          .python_package = "vllm",
          .takes_underscores = true,
          .longer_context_variables = {"VLLM_ALLOW_LONG_MAX_MODEL_LEN"},
          .series = vllm_series(),
          .log_rules = vllm_log_rules};
}

constexpr std::array kBackendKeys{"distributed_executor_backend", "data_parallel_backend"};

bool is_ray(Settings& settings, const char* key) {
  const Value* setting = settings.peek(key);
  return setting != nullptr && lower(setting->text) == "ray";
}

// Returns the last executor backend that the statements name, or "". Data parallelism on Ray implies Ray.
std::string backend_in(const std::vector<Statement>& statements) {
  std::string backend;
  for (const Statement& statement : statements) {
    for (const Word& word : flag_values("", statement, {"--data-parallel-backend", "-dpb"})) {
      if (backend.empty() && lower(word.value) == "ray") backend = "ray";
    }
    for (const Word& word : flag_values("", statement, {kVllmBackend, "--distributed-e[xecutor-backend]"}))
      backend = lower(word.value);
  }
  return backend;
}

// Returns the backend that the user named on the command line, other than by --ray and --no-ray.
std::string users_backend(const EngineHints& hints) {
  Statement arguments;
  for (const std::string& word : hints.options.args()) arguments.push_back({{}, word});
  std::string backend = backend_in({arguments});
  const auto option = [&](const char* key) {
    return hints.settings.from_user(key) ? lower(hints.settings.text(key)) : "";
  };
  if (!backend.empty()) return backend;
  const std::string chosen = option("distributed_executor_backend");
  return chosen.empty() && option("data_parallel_backend") == "ray" ? "ray" : chosen;
}

}  // namespace

Vllm::Vllm(const std::string& id) : Engine(vllm_traits(id)) {}

Result<EngineChoice> Vllm::choose_mode(const EngineHints& hints, std::string reason) const {
  const auto mode = [](bool ray, const char* why) { return EngineChoice{ray ? &vllm_ray() : &vllm(), why}; };
  const std::string asked = users_backend(hints);
  if (hints.options.has_ray()) {
    const bool ray = hints.options.ray();
    if (!asked.empty() && ray != (asked == "ray")) {
      return bad_input(fmt::format("{} contradicts the backend `{}`", ray ? "--ray" : "--no-ray", asked),
                       "leave one out", kVllmBackend);
    }
    return mode(ray, ray ? "--ray was given" : "--no-ray was given");
  }
  if (!asked.empty()) return mode(asked == "ray", "the command line names this backend");
  if (this == &vllm_ray()) return EngineChoice{this, std::move(reason)};
  if (backend_in(hints.script.statements) != "ray" &&
      std::ranges::none_of(kBackendKeys, std::bind_front(is_ray, std::ref(hints.settings))))
    return mode(false, "the recipe does not ask for Ray");
  if (hints.recipe.version_one && hints.recipe.runtime.is_null()) {
    return mode(
        false, "the recipe names Ray, but version 1 recipes run without it, as under spark-vllm-docker; --ray uses it");
  }
  return mode(true, "the recipe names Ray as the backend; --no-ray uses vLLM's own multi-node mode");
}

void Vllm::add_built_in_settings(Settings& settings, const v1::Inventory& node) const {
  // vLLM's own default wants more than a Spark has free.
  if (is_spark(node)) settings.set("gpu_memory_utilization", text_value("0.8"), Settings::Origin::kBuiltIn);
}

void Vllm::remove_rank_flags(Command& command) {
  command.remove({"--nnodes", "--nn[odes]", "--node[-rank]", "--master-a[ddr]", "--master-p[ort]",
                  "--data-parallel-rank", "-dpn", "--data-parallel-start-rank", "-dpr"});
  command.remove({"--headless", "--hea[dless]"}, 0);
}

void Vllm::adapt(LaunchBuilder& builder) const {
  remove_rank_flags(builder.command);
  for (const char* key : kBackendKeys) {
    if (lower(builder.read(key).value_or("")) == "ray") builder.command.remove(flag_for(key));
    if (is_ray(builder.settings, key)) builder.settings.use(key);
  }
}

Result<uint32_t> Vllm::node_count(const LaunchBuilder& builder) const {
  const uint64_t count = TRY(Engine::node_count(builder));
  return static_cast<uint32_t>(
      std::min<uint64_t>(count * TRY(builder.degree("prefill_context_parallel_size")), UINT32_MAX));
}

// sparkd must be able to reach the engine, or it would end a healthy start as stuck.
Result<> Vllm::finish(LaunchBuilder& builder) const {
  if (builder.recipe.job || !builder.command.recognised()) return {};
  for (const char* flag : {"--ssl-certfile", "--uds"}) {
    if (builder.command.has({flag}))
      return bad_input("sparkd reaches the engine by plain HTTP over TCP, and this flag turns that off",
                       "leave it out; for TLS, use `--expose gateway`, and give the controller --gateway-cert", flag);
  }
  // The model's revision is also the tokenizer's default, and another repository has no such commit.
  if (const auto tokenizer = builder.read("tokenizer"); tokenizer && *tokenizer != builder.launch.model() &&
                                                        builder.read("model_revision") &&
                                                        !builder.read("tokenizer_revision"))
    builder.write("tokenizer_revision", "main");
  if (!builder.command.has({"--config"})) return {};
  builder.write("port", std::to_string(builder.launch.port()));
  builder.warnings.emplace_back(
      "sparkd cannot read vLLM's --config file; write the port, the parallelism and any API key in the command");
  return {};
}

void Vllm::add_environment(RankBuilder& rank) {
  rank.env["PYTHONUNBUFFERED"] = "1";
  rank.env["VLLM_ENGINE_READY_TIMEOUT_S"] = "86400";  // A start ends on lack of progress, and not after ten minutes.
  // vLLM refuses expandable segments with the features that need its memory to stay in place.
  const Flag pinning{"--kv-transfer-config", "--kv-offloading-size", "--enable-sleep-mode"};
  if (rank.node.gpus() > 0 && !rank.command.has(pinning) && rank.command.parts_of(pinning).empty())
    rank.env["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True";
  if (is_spark(rank.node)) rank.env["CUTE_DSL_ARCH"] = "sm_121a";
  add_start_up(rank);
}

// With data parallelism, vLLM works each rank's replica out from these flags, and the first rank balances the load.
void Vllm::plan_rank(RankBuilder& rank) const {
  add_environment(rank);
  // The recipe's address is from its author's cluster. vLLM takes the last use of the flag.
  if (rank.command.has({"--data-parallel-address", "-dpa"}))
    rank.command.append({"--data-parallel-address", rank.addresses.front()});
  if (rank.count() == 1) return;
  rank.command.append({"--nnodes", std::to_string(rank.count()), "--node-rank", std::to_string(rank.rank),
                       "--master-addr", rank.addresses.front(), "--master-port", std::to_string(rank.master_port)});
  if (rank.rank == 0) return rank.need_master_port();
  rank.command.remove(flag_for("api_server_count"));
  // The api_server module accepts --headless, and ignores it.
  const std::optional<Word> module = word_after(rank.command.words(), {"-m"});
  if (module && module->value == "vllm.entrypoints.openai.api_server")
    rank.command.rewrite(*module, "vllm.entrypoints.cli.main serve");
  rank.command.append({"--headless"});
  rank.stop_grace_s = 1;  // On SIGTERM, it only waits for a worker that does not end without the first rank.
}

// A snapshot's path cannot be used if a file may set the served name, or if Ray hands it to nodes with other home
// folders.
bool Vllm::use_cached_model(RankBuilder& rank, const v1::Model& model) const {
  const bool shares_path = this == &vllm_ray() && rank.count() > 1 && rank.launch.sandbox().executor() == v1::LOCAL;
  if (model.gguf() || (!shares_path && !rank.command.has({"--config"}))) return Engine::use_cached_model(rank, model);
  if (model.unmanaged() || !word_for(rank.command, model) || hides_revision(rank.command, model)) return false;
  const auto has_flag = [&](const char* key) { return rank.command.has(flag_for(key)); };
  if (has_flag("tokenizer") && !has_flag("tokenizer_revision")) rank.command.append({"--tokenizer-revision", "main"});
  rank.command.append_shell_text("--revision \"$SPARKD_MODEL_COMMIT\"");
  return true;
}

const Engine& vllm() {
  static const Vllm engine("vllm");
  return engine;
}

}  // namespace sparkd::core
