# Not yet run on a Spark.
#
# The first start pulls the model into Ollama's store on the node.
recipe_version: "2"
description: Qwen3.5 122B on one Spark, with Ollama
model: qwen3.5:122b
runtime: ollama
container: ollama/ollama:latest

defaults:
  port: 11434
  host: 0.0.0.0
