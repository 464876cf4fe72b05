# Not yet run on a Spark. The notes in qwen3.5-27b-gguf.yaml apply.
include: qwen3.5-27b-gguf.yaml
description: Qwen3.5 35B as GGUF on one Spark, with llama.cpp
model: unsloth/Qwen3.5-35B-A3B-GGUF:Q4_K_M

defaults:
  # How many layers keep their experts on the CPU.
  n_cpu_moe: 0
