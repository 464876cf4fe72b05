# distilgpt2.yaml, on two nodes through Ray.
include: distilgpt2.yaml
description: A small model on two CPUs, with vLLM on Ray
runtime: vllm-ray

defaults:
  tensor_parallel: 2

env:
  PYTHONPATH: $SPARKD_MODS/cpu-ray

mods:
  - mods/cpu-ray
