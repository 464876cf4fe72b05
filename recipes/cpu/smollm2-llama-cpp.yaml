# For machines with no GPU. The lab supplies the image and llama.cpp. The repository is not on the Hub: the lab converts
# HuggingFaceTB/SmolLM2-135M-Instruct, and files the result under this name in the nodes' cache.
recipe_version: "2"
description: A small chat model on the CPU, with llama.cpp
model: sparkd-lab/SmolLM2-135M-Instruct-GGUF:F16
runtime: llama-cpp
container: sparkd-lab:latest

defaults:
  port: 8000
  host: 0.0.0.0
  ctx_size: 512
  threads: 1

env:
  LLAMA_OFFLINE: "1"
