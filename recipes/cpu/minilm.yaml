# An embedding model for machines with no GPU. The lab supplies the image, a CPU build of vLLM and the model's files.
recipe_version: "2"
description: A small embedding model on the CPU, with vLLM
model: sentence-transformers/all-MiniLM-L6-v2
runtime: vllm
container: sparkd-lab:latest

defaults:
  port: 8000
  host: 0.0.0.0
  runner: pooling
  dtype: float32
  enforce_eager: true

env:
  HF_HUB_OFFLINE: "1"
  OMP_NUM_THREADS: "1"
  TORCH_COMPILE_DISABLE: "1"
  VLLM_CPU_KVCACHE_SPACE: "1"
  VLLM_CPU_OMP_THREADS_BIND: nobind
  VLLM_NO_USAGE_STATS: "1"
