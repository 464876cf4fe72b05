# Not yet run on a Spark.
#
# Served from a folder of the node. Fill it first, or change `volumes` to where you keep it:
#   hf download cyankiwi/Qwen3.5-122B-A10B-AWQ-4bit --local-dir ~/models/Qwen3.5-122B-A10B-AWQ-4bit
recipe_version: "2"
description: Qwen3.5 122B in 4-bit AWQ on one Spark, with vLLM, from a folder of the node
model: /models/Qwen3.5-122B-A10B-AWQ-4bit
runtime: vllm
container: vllm-node
max_nodes: 1

executor_config:
  volumes:
    - ~/models:/models:ro

defaults:
  port: 8000
  host: 0.0.0.0
  served_model_name: cyankiwi/Qwen3.5-122B-A10B-AWQ-4bit
  max_model_len: 262144
  gpu_memory_utilization: 0.8
  kv_cache_dtype: fp8
  attention_backend: flashinfer
  enable_auto_tool_choice: true
  tool_call_parser: qwen3_coder
  reasoning_parser: qwen3
