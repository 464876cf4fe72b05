# Not yet run on a Spark. Compare it with qwen3.5-9b.yaml, since MTP can be the slower of the two.
include: qwen3.5-9b.yaml
description: Qwen3.5 9B in bf16 on one Spark, with vLLM and multi-token prediction

defaults:
  speculative_config: '{"method":"mtp","num_speculative_tokens":1}'
