# Not yet run on a Spark. The image's llama.cpp must be built with RPC. Only the first node needs the model.
include: qwen3.5-35b-gguf.yaml
description: Qwen3.5 35B as GGUF on two Sparks, with llama.cpp over RPC

defaults:
  pipeline_parallel: 2
