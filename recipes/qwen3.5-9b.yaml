# Not yet run on a Spark.
#
# To serve a copy that you have quantised, pass `-o model=/its/folder`.
recipe_version: "2"
description: Qwen3.5 9B in bf16 on one Spark, with vLLM
model: Qwen/Qwen3.5-9B
runtime: vllm
container: vllm-node

defaults:
  port: 8000
  host: 0.0.0.0
  max_model_len: auto
  gpu_memory_utilization: 0.7
  enable_auto_tool_choice: true
  tool_call_parser: qwen3_coder
  reasoning_parser: qwen3
