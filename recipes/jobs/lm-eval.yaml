# Has run against a small model on a CPU, with a few local questions in place of the data sets.
#
#   sparkd job run jobs/lm-eval --against qwen3.5-9b --output mmlu
#   sparkd job run jobs/lm-eval --against qwen3.5-9b --output gpqa -o tasks=gpqa_diamond_zeroshot
#
# GPQA is gated: accept its terms on the Hub, and run `sparkd secret set HF_TOKEN`.
recipe_version: "2"
description: A job that scores a deployment on MMLU or GPQA, with lm-evaluation-harness
runtime: generic
container: python:3.12-slim

sparkd:
  job: true

executor_config:
  gpus: none

defaults:
  tasks: mmlu
  requests_at_once: 8
  context_tokens: 4096
  # Such as `--limit 20` or `--num_fewshot 5`.
  more_flags: ""

env:
  MOD_PIP_INSTALL: lm-eval[api]==0.4.13 transformers

mods:
  - mods/pip-install

command: |
  set -e
  url=${OPENAI_BASE_URL:?name the deployment with --against NAME}
  server="model=$SPARKD_SERVED_NAME,base_url=$url/completions,tokenizer=${SPARKD_MODEL_PATH:-$SPARKD_SERVED_MODEL}"
  lm_eval --model local-completions --tasks {tasks} --output_path "$SPARKD_OUTPUT/results.json" {more_flags} \
    --model_args "$server,num_concurrent={requests_at_once},max_length={context_tokens}"
