#include "core/engine/registry.h"

namespace sparkd::core {
namespace {

using enum Option::Kind;

// Each name gets the prefix NCCL_.
constexpr const char* kClusterSettings =
    "ALGO=Ring BUFFSIZE=33554432 CUMEM_HOST_ENABLE=0 DEBUG=INFO DMABUF_ENABLE=0 IB_ADDR_FAMILY=AF_INET IB_RETRY_CNT=7 "
    "IB_ROCE_VERSION_NUM=2 IB_TIMEOUT=22 MAX_NCHANNELS=2 MIN_NCHANNELS=1 NET_GDR_C2C=0 NET_GDR_LEVEL=0 NVLS_ENABLE=0 "
    "PROTO=Simple";

Options atlas_options() {
  return Options()
      .add(kValue,
           "tensor_parallel=--tp-size max_model_len=--max-seq-len max_num_batched_tokens=--max-prefill-tokens "
           "served_model_name=--model-name api_key=--auth-token")
      .add(kValue,
           "port host gpu_memory_utilization max_num_seqs kv_cache_dtype auth_tokens_file auto_compact "
           "block_size cache_dir content_loop_min_repeats content_loop_watchdog default_chat_template_kwargs "
           "default_min_p default_top_n_sigma dflash_gamma dflash_window_size disable_tool_grammar draft_model "
           "dump ep_size exact_verify fp8_kv_calibration_tokens fp8_kv_headroom gdn_fused_norm gpu_ordinal "
           "high_speed_swap_cache_blocks_per_seq high_speed_swap_dir high_speed_swap_gb high_speed_swap_graph "
           "high_speed_swap_qd high_speed_swap_rank high_speed_swap_resident_blocks kernel_target "
           "kv_high_precision_layers lm_head_dtype lora_adapter lora_stageable lora_stageable_disk "
           "max_batch_size max_inter_tool_prose max_lora_rank max_loras max_prefill_tokens max_thinking_budget "
           "model_from_path mtp_gate mtp_quantization mtp_vocab num_drafts oom_guard_mb prefill_varlen_batch "
           "request_timeout scheduling_policy src_lang ssm_batched_recurrent ssm_cache_slots "
           "ssm_checkpoint_interval ssm_h_dtype ssm_rollback_mode ssm_tail_midchunk swap_space_gb "
           "tbt_deadline_ms tgt_lang tool_call_parser tool_max_tokens video_decode_timeout_s video_ffmpeg_path "
           "video_fps video_max_frames vision_max_pixels vision_remote_image_max_mb "
           "vision_remote_image_timeout_s warmup_prompt ")
      .add(kSwitch,
           "adaptive_sampling auto_swap check_kernels dangerously_allow_unresolved_kernel_lookups dflash "
           "disable_template_overrides disable_thinking enable_prefix_caching fast_load_prefetch_shards "
           "high_speed_swap ngram_speculative no_auto_swap no_fast_load no_tui profile require_auth "
           "self_speculative speculative video_allow_ffmpeg vision_allow_remote_images "
           "vision_remote_image_allow_private ");
}

class Atlas final : public Engine {
 public:
  Atlas()
      : Engine({.id = "atlas",
                .display_name = "atlas",
                .runtimes = {"atlas"},
                .programs = {{"spark", "serve"}},
                .image = "azeezish/atlas-gb10:latest",
                .options = atlas_options()}) {}

  void adapt(LaunchBuilder& builder) const override {
    builder.command.remove({"--rank", "--world-size", "--master-addr", "--master-port"});
    if (!builder.read("ep_size") && builder.settings.peek("ep_size") != nullptr)
      builder.write("ep_size", builder.settings.text("ep_size"));
  }

  // Equal tensor and expert parallelism share their ranks.
  Result<uint32_t> node_count(const LaunchBuilder& builder) const override {
    const uint32_t tensor = TRY(builder.degree("tensor_parallel"));
    const uint32_t expert = TRY(builder.degree("ep_size"));
    return tensor == expert ? tensor : tensor * expert;
  }

  Result<> finish(LaunchBuilder& builder) const override {
    if (!builder.read("port")) builder.write("port", std::to_string(traits.port));
    if (builder.generated) builder.note("generated", "yes");
    for (const char* capability : {"IPC_LOCK", "SYS_NICE"})
      builder.launch.mutable_sandbox()->add_capabilities(capability);
    return {};
  }

  void plan_rank(RankBuilder& rank) const override {
    if (rank.count() == 1) return;
    for (const std::string& setting : words_of(kClusterSettings))
      rank.env["NCCL_" + split(setting, '=').front()] = split(setting, '=').back();
    if (rank.rank > 0 && !rank.note("generated").empty()) rank.command.set({"--port"}, {"0"});
    rank.command.append({"--rank", std::to_string(rank.rank), "--world-size", std::to_string(rank.count()),
                         "--master-addr", rank.addresses.front(), "--master-port", std::to_string(rank.master_port)});
    if (rank.rank == 0) rank.need_master_port();
  }
};

}  // namespace

const Engine& atlas() {
  static const Atlas engine;
  return engine;
}

}  // namespace sparkd::core
