# Has run on a CPU with a small model, and not yet on a Spark, where owners report an hour and 38 GB for this one.
#
#   sparkd job run jobs/autoround -o model=Qwen/Qwen3.5-9B -o output=Qwen3.5-9B-int4
#   sparkd run qwen3.5-9b -o model=~/models/Qwen3.5-9B-int4
recipe_version: "2"
description: A job that quantises a model with AutoRound, into a folder of the node that vLLM can serve
model: Qwen/Qwen3.5-9B
runtime: generic
container: vllm-node

sparkd:
  job: true

executor_config:
  volumes:
    - ~/models:/models

defaults:
  output: Qwen3.5-9B-int4
  scheme: W4A16
  group_size: 128
  dataset: NeelNanda/pile-10k
  samples: 128
  sample_tokens: 2048
  iterations: 200

env:
  MOD_PIP_INSTALL: auto-round==0.16.1
  OUTPUT: "/models/{config.output}"

mods:
  - mods/pip-install

# The folder gets its name only once it is whole.
command: |
  set -e
  model={model}
  if [ -e "$OUTPUT" ]; then echo "$OUTPUT is there already; give another with -o output=NAME"; exit 1; fi
  scratch=$(mktemp -d /models/.autoround-XXXXXX)
  trap 'rm -rf "$scratch"' EXIT
  auto-round --model "${SPARKD_MODEL_PATH:-$model}" --scheme {scheme} --group_size {group_size} --dataset {dataset} \
    --nsamples {samples} --seqlen {sample_tokens} --iters {iterations} --format auto_round --output_dir "$scratch/out"
  config=$(find "$scratch/out" -maxdepth 2 -name config.json)
  chown -R --reference=/models "$scratch"
  mv -T "$(dirname "${config:?AutoRound has written no model}")" "$OUTPUT"
  echo "The model is in the node's ~${OUTPUT}"
