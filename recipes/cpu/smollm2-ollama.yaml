# For machines with no GPU. The lab supplies the image, Ollama, and the GGUF file of smollm2-llama-cpp.yaml.
recipe_version: "2"
description: A small chat model on the CPU, with Ollama
model: smollm2-lab:135m
runtime: ollama
container: sparkd-lab:latest

defaults:
  port: 11434
  host: 0.0.0.0

env:
  MOD_OLLAMA_FILE: $HF_HOME/hub/models--sparkd-lab--SmolLM2-135M-Instruct-GGUF/snapshots/*/*-F16.gguf
  MOD_OLLAMA_NAME: smollm2-lab:135m
  OLLAMA_CONTEXT_LENGTH: "512"
  OLLAMA_NO_CLOUD: "1"

mods:
  - mods/ollama-import
