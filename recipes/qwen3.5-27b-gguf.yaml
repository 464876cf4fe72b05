# Not yet run on a Spark.
#
# Check that the repository has this quantisation, or name another with `-o model=ORG/NAME:QUANT`. A projector in the
# repository is passed as --mmproj; `-o mmproj=false` leaves it out.
recipe_version: "2"
description: Qwen3.5 27B as GGUF on one Spark, with llama.cpp
model: unsloth/Qwen3.5-27B-GGUF:Q4_K_M
runtime: llama-cpp
container: scitrera/dgx-spark-llama-cpp:latest

defaults:
  port: 8000
  host: 0.0.0.0
  ctx_size: 65536
  n_gpu_layers: 999
  flash_attn: true
  cache_type_k: q8_0
  jinja: true
