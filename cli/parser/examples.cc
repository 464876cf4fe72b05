#include "cli/parser/examples.h"

namespace sparkd::cli {
namespace {

// Each line belongs to the innermost verb that it names.
constexpr const char* kExamples = R"(sparkd run qwen.yaml --tp 2 -o max_model_len=32768 -- --enforce-eager
sparkd run Qwen/Qwen3-8B
sparkd run --image IMAGE -v ~/models:/models -- vllm serve /models/qwen
sparkd plan qwen.yaml --tp 2 --assume-nodes 2
sparkd set qwen -o max_model_len=65536 -- --enforce-eager
sparkd set qwen --unset max_model_len --dry-run
sparkd update qwen --dry-run
sparkd profile save day
sparkd profile use night
sparkd profile list
sparkd profile rm day
sparkd ps
sparkd apply -f cluster.yaml --diff
sparkd apply -f llama-swap.yaml
sparkd status qwen --json
sparkd top --once
sparkd page
sparkd page --url https://spark.example.net
sparkd session list
sparkd session revoke --all
sparkd chat qwen 'Name three rivers.'
sparkd connect claude-code --
sparkd connect codex qwen --write
sparkd gateway
sparkd alias set coding qwen --default temperature=0.6 --forced chat_template_kwargs.enable_thinking=false
sparkd alias set 'claude-*' qwen
sparkd alias list
sparkd alias rm coding
sparkd key create laptop
sparkd key create batch --priority low --max-concurrent 8 --model qwen
sparkd key set laptop --priority high
sparkd key list
sparkd key revoke laptop
sparkd usage --daily --days 7
sparkd requests -f --key laptop
sparkd logs qwen -f --rank 1
sparkd why qwen
sparkd events qwen -n 20
sparkd stop qwen
sparkd start qwen
sparkd restart qwen
sparkd rm qwen
sparkd exec qwen --rank 1 -- nvidia-smi
sparkd shell qwen.yaml --apply-mod mods/mine
sparkd history qwen
sparkd rollback qwen 3
sparkd export qwen --output pinned.yaml
sparkd export --all --output cluster.yaml
sparkd config
sparkd config set expose lan
sparkd config unset hub_mirror
sparkd secret set HF_TOKEN < token.txt
sparkd secret list
sparkd secret rm HF_TOKEN
sparkd pull Qwen/Qwen3.5-9B
sparkd pull qwen.yaml --tp 2
sparkd model list
sparkd model verify Qwen/Qwen3.5-9B
sparkd model archive Qwen/Qwen3.5-9B --to /mnt/nas/models
sparkd model rm Qwen/Qwen3.5-9B --node spark-2
sparkd model prune --older-than 30d --dry-run
sparkd image list
sparkd image build recipes/deepseek.yaml
sparkd image build ~/spark-vllm-docker -t vllm-node -- --vllm-ref main
sparkd image build ./my-image -t my-vllm --build-arg VERSION=2
sparkd image bake qwen
sparkd image rm vllm-node:old
sparkd image prune --dry-run
sparkd recipe list
sparkd recipe search qwen fp8
sparkd recipe show qwen3.5-9b
sparkd recipe lint --strict recipes
sparkd mod list
sparkd registry add eugr
sparkd registry add https://example.org/team/recipes.git --name team
sparkd registry list
sparkd registry update
sparkd registry remove team
sparkd bench qwen --depth 0,4096 --concurrency 1,4
sparkd bench qwen.yaml --sweep max_num_batched_tokens=4096,8192 --profile sharegpt --concurrency 32,64
sparkd bench compare bench-1 bench-2 --html report.html
sparkd bench repeat bench-1
sparkd bench list
sparkd bench show bench-1 --csv
sparkd bench wait bench-1
sparkd bench stop bench-1
sparkd bench resume bench-1
sparkd bench rm bench-1
sparkd optimize qwen --for throughput
sparkd optimize qwen --for latency --budget 3h --keep gpu_memory_utilization --apply
sparkd optimize qwen --for throughput --try moe_backend=marlin,b12x --dry-run
sparkd optimize list
sparkd optimize show optimize-1
sparkd optimize wait optimize-1
sparkd optimize stop optimize-1
sparkd optimize resume optimize-1
sparkd optimize rm optimize-1
sparkd tune qwen3.5-122b-fp8 --tp 2
sparkd tune list
sparkd tune show tune-1
sparkd tune wait tune-1
sparkd tune stop tune-1
sparkd tune resume tune-1
sparkd tune rm tune-1
sparkd tuned add ~/.cache/sparkrun/tuning/vllm
sparkd tuned list
sparkd tuned export tuning
sparkd tuned rm E=256,N=512,device_name=NVIDIA_GB10.json
sparkd node list
sparkd node clock spark-2 2100
sparkd node drain spark-2
sparkd node remove spark-2
sparkd webhook add phone https://ntfy.example.org/sparks --format ntfy
sparkd webhook list
sparkd webhook test phone
sparkd webhook rm phone
sparkd doctor --bundle report.md
sparkd selftest
sparkd selftest --image vllm-node --output report.md
sparkd fabric
sparkd fabric setup --apply
sparkd fabric test qwen.yaml
sparkd job run qwen.yaml --nodes 1 --output out -- bash -c 'pip freeze > $SPARKD_OUTPUT/pip.txt'
sparkd job run jobs/lm-eval --against qwen --output scores
sparkd job list
sparkd job logs train -f
sparkd job wait train
sparkd job get train --output results
sparkd job stop train
sparkd job rm train
sudo sparkd init
sudo sparkd init --ssh me@spark-2
sudo sparkd join TOKEN
sparkd token --uses 1 --ttl 10m
sparkd backup cluster.backup
sudo sparkd restore cluster.backup
sparkd upgrade sparkd_0.2.1_arm64.deb
sparkd shutdown
sparkd controller --state-dir ~/sparkd/controller
sparkd agent --state-dir ~/sparkd/agent --join TOKEN
sparkd completion bash)";

void add_to(Verb& verb, const std::string& path, const core::Strings& lines) {
  const auto names = [](const std::string& line, const std::string& words) {
    return core::contains(" " + line + " ", " " + words + " ");
  };
  for (const std::string& line : lines) {
    const auto is_inner = [&](const Verb& it) { return names(line, path + " " + it.name); };
    if (names(line, path) && std::ranges::none_of(verb.verbs, is_inner)) verb.examples.push_back(line);
  }
  for (Verb& inner : verb.verbs) {
    add_to(inner, path + " " + inner.name, lines);
    if (!verb.handler.run && !inner.examples.empty()) verb.examples.push_back(inner.examples.front());
  }
}

}  // namespace

void add_examples(Verb& verb) {
  const std::string path = "sparkd " + verb.name;
  core::Strings lines = core::split(kExamples, '\n');
  std::erase_if(lines, [&](const std::string& it) { return !core::contains(it, path); });
  add_to(verb, path, lines);
}

std::string footer_with_examples(const Verb& verb) {
  if (verb.examples.empty()) return verb.footer;
  return fmt::format("{}{}Example{}:\n  {}", verb.footer, verb.footer.empty() ? "" : "\n",
                     verb.examples.size() > 1 ? "s" : "", core::join(verb.examples, "\n  "));
}

}  // namespace sparkd::cli
