# Not yet run on a Spark.
#
# Runs with no container. Change PATH to name your Python environment, which needs vLLM and FlashInfer's b12x kernels.
# Without them vLLM would fall back to Marlin unnoticed, so the mod stops the launch.
recipe_version: "2"
description: Qwen3.6 35B in NVFP4 on one Spark, with vLLM and b12x kernels from a Python environment
model: unsloth/Qwen3.6-35B-A3B-NVFP4-Fast
runtime: vllm
executor: local
max_nodes: 1

defaults:
  port: 8000
  host: 0.0.0.0
  gpu_memory_utilization: 0.8
  moe_backend: flashinfer_b12x

env:
  PATH: $HOME/vllm-env/bin:$PATH
  CUTE_DSL_ARCH: sm_121a
  MOD_REQUIRE_PYTHON: vllm.utils.flashinfer:has_flashinfer_b12x_gemm() vllm.utils.flashinfer:has_flashinfer_b12x_moe()

mods:
  - mods/require-python
