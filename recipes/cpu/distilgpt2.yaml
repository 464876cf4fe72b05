# A small real model for machines with no GPU. `make demo` serves it on two nodes, and supplies the image and a CPU
# build of vLLM.
#
# The model has no chat template, so chat requests get HTTP 400 unless you add `--apply-mod mods/chat-template`.
recipe_version: "2"
description: A small model on the CPU, with vLLM
model: distilbert/distilgpt2
runtime: vllm
container: sparkd-lab:latest

defaults:
  port: 8000
  host: 0.0.0.0
  tensor_parallel: 1
  max_model_len: 512

env:
  HF_HUB_OFFLINE: "1"
  OMP_NUM_THREADS: "1"
  # The image has no compiler. Without this, /health says 200 and the first completion kills the engine.
  TORCH_COMPILE_DISABLE: "1"
  VLLM_CPU_KVCACHE_SPACE: "1"
  VLLM_CPU_OMP_THREADS_BIND: nobind
  VLLM_NO_USAGE_STATS: "1"

command: |
  vllm serve {model} \
    --served-model-name {model} \
    --host {host} \
    --port {port} \
    --tensor-parallel-size {tensor_parallel} \
    --max-model-len {max_model_len} \
    $(test -f chat.jinja && echo --chat-template chat.jinja) \
    --dtype float32 \
    --enforce-eager
