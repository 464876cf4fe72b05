# Not yet run on a Spark.
#
# Supply tuned MoE files with `sparkd tuned add`.
recipe_version: "2"
description: Qwen3.5 122B in FP8 on two Sparks, with vLLM, for accuracy over speed
model: Qwen/Qwen3.5-122B-A10B-FP8
runtime: vllm
container: vllm-node
min_nodes: 2

defaults:
  port: 8000
  host: 0.0.0.0
  tensor_parallel: 2
  max_model_len: auto
  gpu_memory_utilization: 0.8
  max_num_batched_tokens: 8192
  enable_prefix_caching: true
  enable_auto_tool_choice: true
  tool_call_parser: qwen3_coder
  reasoning_parser: qwen3
