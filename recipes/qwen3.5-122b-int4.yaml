# Not yet run on a Spark.
#
# Download the model on each node first. Two things are yours to fill in:
#   MOD_CONFIG_PATCH  the fields of config.json that your vLLM release needs changed, if any
#   mods/tuned-moe    MoE files tuned for this model at this TP, if you have any
recipe_version: "2"
description: Qwen3.5 122B in INT4 (AutoRound) on two Sparks, with vLLM on Ray
model: Intel/Qwen3.5-122B-A10B-int4-AutoRound
runtime: vllm-ray
container: vllm-node

defaults:
  port: 8000
  host: 0.0.0.0
  tensor_parallel: 2
  max_model_len: auto
  gpu_memory_utilization: 0.7
  max_num_batched_tokens: 8192

env:
  MOD_CONFIG_PATCH: "{}"
  VLLM_MARLIN_USE_ATOMIC_ADD: "1"
  VLLM_TUNED_CONFIG_FOLDER: /root/.cache/huggingface/tuned-moe/qwen3.5-122b-int4

mods:
  - mods/model-config
  - mods/tuned-moe

command: |
  vllm serve {model} \
    --hf-config-path "$SPARKD_MODS/model-config/model" \
    --host {host} \
    --port {port} \
    --tensor-parallel-size {tensor_parallel} \
    --max-model-len {max_model_len} \
    --gpu-memory-utilization {gpu_memory_utilization} \
    --max-num-batched-tokens {max_num_batched_tokens} \
    --load-format fastsafetensors \
    --enable-prefix-caching \
    --enable-auto-tool-choice \
    --tool-call-parser qwen3_coder \
    --reasoning-parser qwen3 \
    --trust-remote-code
