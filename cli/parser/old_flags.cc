#include "cli/parser/old_flags.h"

#include "core/text/ipv4.h"

namespace sparkd::cli {
namespace {

struct OldFlag {
  enum Effect : unsigned char {
    kBecomes,  // `text` is the new words, with % for the value.
    kIgnored,  // `text` says why, if the user should know.
    kRefused,  // `text` says what to do instead.
  };
  const char* names;  // Ends in = if it takes a value.
  Effect effect;
  const char* text;
};
using enum OldFlag::Effect;

constexpr auto kOldFlags = std::to_array<OldFlag>({
    {"-n --hosts -H=", kBecomes, "--node %"},
    {"--tensor-parallel --tensor-parallel-size=", kBecomes, "--tp %"},
    {"--pipeline-parallel=", kBecomes, "--pp %"},
    {"--data-parallel=", kBecomes, "--dp %"},
    {"--host=", kBecomes, "-o host=%"},
    {"--gpu-mem --gpu-memory-utilization --mem-fraction-static=", kBecomes, "-o gpu_memory_utilization=%"},
    {"--max-model-len=", kBecomes, "-o max_model_len=%"},
    {"--served-model-name=", kBecomes, "-o served_model_name=%"},
    {"-t --container=", kBecomes, "--image %"},
    {"--container-name=", kBecomes, "--name %"},
    {"--daemon --no-ready-wait", kBecomes, "--detach"},
    {"--head-port --init-port --ray-port=", kBecomes, "--master-port %"},
    {"--dashboard", kBecomes, "-o dashboard=true"},
    {"--no-dashboard", kBecomes, "-o dashboard=false"},
    {"--dashboard-port=", kBecomes, "-o dashboard=true -o dashboard_port=%"},
    {"--nccl-debug=", kBecomes, "-e NCCL_DEBUG=%"},
    {"-j=", kBecomes, "-e MAX_JOBS=% -e CMAKE_BUILD_PARALLEL_LEVEL=% -e NINJAFLAGS=-j% -e MAKEFLAGS=-j%"},
    {"--force-download", kBecomes, "--pull"},
    {"--eth-if=", kBecomes,
     "-e NCCL_SOCKET_IFNAME=% -e GLOO_SOCKET_IFNAME=% -e TP_SOCKET_IFNAME=% -e MN_IF_NAME=% -e UCX_NET_DEVICES=% -e "
     "OMPI_MCA_btl_tcp_if_include=%"},
    {"--ib-if=", kBecomes, "-e NCCL_IB_HCA=%"},
    {"--rootful", kBecomes, "-o privileged=true -o user=root"},
    {"--non-privileged", kBecomes, "-o privileged=false"},
    {"--mem-limit-gb=", kBecomes, "-o memory_limit=%g"},
    {"--mem-swap-limit-gb=", kBecomes, "-o memory_swap_limit=%g"},
    {"--memory-limit=", kBecomes, "-o memory_limit=%"},
    {"--pids-limit=", kBecomes, "-o pids_limit=%"},
    {"--shm-size-gb=", kBecomes, "-o shm_size=%g"},
    {"--label=", kBecomes, "-o labels=%"},
    {"--no-sync-tuning", kBecomes, "--no-tuned"},
    {"--no-runtime-cache", kBecomes, "--no-cache-dirs"},

    {"--no-follow --no-rm --no-auto-detect --online --runtime-cache --no-rebuild --timings --no-timings", kIgnored, ""},
    {"--fail-on=", kIgnored, "a warning stops no run; `sparkd recipe lint` shows them all"},
    {"--follow --foreground", kIgnored,
     "`run` returns once the model is ready; `sparkd logs -f NAME` follows it, and `sparkd stop` ends it"},
    {"--ensure", kIgnored, "`run` leaves an unchanged deployment alone, and replaces a changed one"},
    {"--keep-entrypoint", kIgnored, "to run the image's entrypoint, start the command with /sparkd/image-entrypoint"},
    {"--earlyoom", kIgnored, "sparkd has a guard of its own; -o sparkd.memory_floor=6GB sets its floor"},
    {"--earlyoom-args=", kIgnored, "sparkd has a guard of its own; -o sparkd.memory_floor=6GB sets its floor"},
    {"--restart=", kIgnored, "Docker must not restart one rank without the others; use `sparkd restart`"},
    {"--transfer-mode=", kIgnored, "one node fetches, and the others copy from any that has it"},
    {"--scheduler=", kIgnored, "sparkd takes the least used nodes, or those that --node names"},
    {"--collect-diagnostics=", kIgnored, "see `sparkd doctor --bundle`"},

    {"--cluster --config", kRefused,
     "the cluster is the nodes that have joined; choose among them with --node, and set variables with -e"},
    {"--hosts-file", kRefused, "name the nodes with --node NAME,NAME"},
    {"--discover --show-env", kRefused,
     "`sparkd fabric` shows the nodes and their network, and `sparkd plan` each rank's variables"},
    {"-p --publish", kRefused, "ranks use their node's network; choose the port with --port"},
    {"--executor-args", kRefused, "use -v, -e, and -o with a key of `executor_config`, such as -o shm_size=64g"},
    {"--build-only --force-build --rebuild", kRefused, "`sparkd image build RECIPE` builds the image anew"},
    {"--apply-vllm-pr", kRefused,
     "for Python changes, pass --apply-mod vllm-pr -e MOD_VLLM_PRS=NUMBER; for others, run `sparkd image build RECIPE "
     "-- "
     "--apply-vllm-pr NUMBER`"},
    {"--download-only", kRefused, "use `sparkd pull RECIPE`"},
    {"-l --list", kRefused, "use `sparkd recipe list`"},
});

const OldFlag* find_old_flag(const std::string& name) {
  const auto* found = std::ranges::find_if(kOldFlags, [&](const OldFlag& it) {
    return core::has(core::words_of(core::replace_all(it.names, "=", "")), name);
  });
  return found != kOldFlags.end() ? found : nullptr;
}

bool takes_a_value(const Options& options, const std::string& word) {
  return std::ranges::any_of(options.parameters(), [&](const auto& it) {
    return !it->value.empty() && core::has(core::split(it->names, ','), word);
  });
}

bool is_nccl_level(const std::string& word) {
  return core::has(core::Strings{"version", "warn", "info", "trace"}, core::lower(word));
}

// -n is a list of hosts to spark-vllm-docker, and a dry run to sparkrun.
bool asks_for_a_plan(const core::Strings& words, size_t at, bool follows_recipe) {
  if (words[at] != "-n") return words[at] == "--dry-run" || words[at] == "--check-config";
  if (at + 1 == words.size() || words[at + 1].starts_with('-')) return true;
  return !(follows_recipe || core::contains(words[at + 1], ",") || core::parse_ipv4(words[at + 1]));
}

}  // namespace

Result<Translated> translate_old_flags(const core::Strings& words, const Options& ours) {
  Translated result{{words.front()}};
  core::Strings added;  // These go last, so that a dedicated flag beats -o.
  const bool has_dry_run = std::ranges::count(ours.parameters(), "--dry-run", &Parameter::name) > 0;
  bool has_recipe = false;
  for (size_t at = 1; at < words.size(); ++at) {
    const std::string& word = words[at];
    const std::string name = word.starts_with("--") ? word.substr(0, word.find('=')) : word;
    const OldFlag* flag = find_old_flag(name);
    if (asks_for_a_plan(words, at, has_recipe)) {
      if (has_dry_run) added.emplace_back("--dry-run");
      if (!has_dry_run) result.words.front() = "plan";
    } else if (word == "--setup") {
      if (std::ranges::count(ours.parameters(), "--build", &Parameter::name) > 0) added.emplace_back("--build");
    } else if (word == "--nccl-debug" && (at + 1 == words.size() || !is_nccl_level(words[at + 1]))) {
      added.insert(added.end(), {"-e", "NCCL_DEBUG=INFO"});
    } else if (word == "exec" && at + 1 < words.size() && !words[at + 1].starts_with('-')) {
      return bad_input("`exec` is a word of launch-cluster.sh",
                       "write `--` in its place: sparkd run --image IMAGE -- vllm serve …");
    } else if (flag == nullptr) {
      result.words.push_back(word);
      has_recipe = has_recipe || !word.starts_with('-');
      if (takes_a_value(ours, word) && at + 1 < words.size()) result.words.push_back(words[++at]);
    } else if (flag->effect == kRefused) {
      return bad_input(fmt::format("sparkd has no {}", name), flag->text);
    } else {
      const bool follows = std::string_view(flag->names).ends_with('=') && name == word;
      if (follows && at + 1 == words.size()) return bad_input(name + " needs a value", "give one after it");
      const std::string value = follows ? words[++at] : word.substr(std::min(word.size(), name.size() + 1));
      if (flag->effect == kIgnored && *flag->text != '\0')
        result.warnings.push_back(fmt::format("{} has no effect: {}", name, flag->text));
      for (const std::string& part : core::words_of(flag->effect == kBecomes ? flag->text : ""))
        added.push_back(core::replace_all(part, "%", value));
    }
  }
  result.words.insert(result.words.end(), added.begin(), added.end());
  return result;
}

std::string advice_for_old_verb(const std::string& word) {
  static const std::map<std::string, std::string> advice{
      {"benchmark", "use `sparkd bench`"},
      {"build", "use `sparkd image build`"},
      {"cluster", "`sparkd init` and `sparkd join` make the cluster, and `sparkd node list` shows it"},
      {"list", "use `sparkd recipe list`, or `sparkd status` for the deployments"},
      {"model-cache", "use `sparkd model`"},
      {"proxy", "use `sparkd gateway`"},
      {"search", "use `sparkd recipe search`"},
      {"setup", "use `sparkd init`, `sparkd fabric setup` or `sparkd doctor`"},
      {"show", "use `sparkd recipe show` or `sparkd plan`"},
      {"version", "use `sparkd --version`"}};
  return advice.contains(word) ? advice.at(word) : "";
}

}  // namespace sparkd::cli
