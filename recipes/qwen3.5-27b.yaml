# Not yet run on a Spark. For MTP, add the setting in qwen3.5-9b-mtp.yaml.
include: qwen3.5-9b.yaml
description: Qwen3.5 27B in bf16 on one Spark, with vLLM
model: Qwen/Qwen3.5-27B
