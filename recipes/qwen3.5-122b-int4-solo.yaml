# Not yet run on a Spark. See qwen3.5-122b-int4.yaml for what to fill in.
include: qwen3.5-122b-int4.yaml
description: Qwen3.5 122B in INT4 (AutoRound) on one Spark, with vLLM
runtime: vllm

defaults:
  tensor_parallel: 1
