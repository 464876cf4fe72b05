# Not yet run on a Spark.
#
# The nightly tag moves. Once a build works for you, put its digest in `container`, as vllm/vllm-openai@sha256:…;
# `docker images --digests` shows it. High concurrency can use up the node's memory, hence the floor.
recipe_version: "2"
description: Qwen3.6 35B in NVFP4 on one Spark, with vLLM, MTP and a memory floor
model: nvidia/Qwen3.6-35B-A3B-NVFP4
runtime: vllm
container: vllm/vllm-openai:nightly
max_nodes: 1

defaults:
  port: 8000
  host: 0.0.0.0
  max_model_len: 65536
  gpu_memory_utilization: 0.85
  quantization: modelopt
  moe_backend: marlin
  speculative_config: '{"method":"mtp","num_speculative_tokens":3,"moe_backend":"triton"}'

env:
  MOD_MEMORY_FLOOR_GIB: "6"

mods:
  - mods/memory-floor
