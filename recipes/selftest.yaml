# The model of `sparkd selftest`. It is small enough to run beside a model that serves. Not yet run on a Spark.
recipe_version: "2"
description: Qwen2.5 0.5B with little memory, for `sparkd selftest`
model: Qwen/Qwen2.5-0.5B-Instruct
runtime: vllm
container: vllm-node

defaults:
  port: 28400
  host: 0.0.0.0
  max_model_len: 1024
  max_num_seqs: 4
  gpu_memory_utilization: 0.04
  # With a fixed cache, vLLM does not size it from the free memory, which the other model's work would falsify.
  kv_cache_memory_bytes: 268435456
  enforce_eager: true
