// `completion` prints a shell's completion script, which calls the hidden verb `complete` on each press of Tab.
#include "cli/verbs/verbs.h"
#include "platform/process.h"

namespace sparkd::cli {
namespace {

using core::Strings;

constexpr const char* kBash =
    R"(_sparkd() { mapfile -t COMPREPLY < <(sparkd complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null); }
complete -o default -F _sparkd sparkd)";
constexpr const char* kZsh = R"zsh(#compdef sparkd
local -a found=(${(f)"$(sparkd complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
if (($#found)); then compadd -a found; else _files; fi)zsh";
constexpr const char* kFish =
    R"(complete -c sparkd -a '(sparkd complete -- (commandline -opc)[2..-1] (commandline -ct | string collect -a) 2>/dev/null)')";

struct CompletionOptions : Options {
  Text shell = required("SHELL", "bash, zsh or fish");
};

// Only this machine's controller is asked, since a key press must not wait for ssh.
Strings deployment_names() {
  Strings names;
  if (platform::environment_variable("SPARKD_HOST")) return names;
  const auto status = find_controller().and_then([](const Client& it) { return it.status(std::chrono::seconds(1)); });
  if (!status) return names;
  for (const v1::WorkloadStatus& workload : status->workloads()) names.push_back(workload.name());
  return names;
}

// The last word is the one being typed. With nothing offered, the shell completes a file's name.
Strings candidates(const std::vector<Verb>& verbs, Strings words) {
  Strings found;
  if (words.size() == 1) {
    for (const Verb& verb : verbs) {
      if (!verb.summary.empty()) found.push_back(verb.name);
    }
    return found;
  }
  const auto verb = std::ranges::find(verbs, words.front(), &Verb::name);
  if (verb == verbs.end() || std::find(words.begin(), words.end() - 1, "--") != words.end() - 1) return found;
  const bool is_inner =
      words.size() == 2 || !verb->handler.run || std::ranges::count(verb->verbs, words[1], &Verb::name) > 0;
  if (!verb->verbs.empty() && !words[1].starts_with('-') && is_inner)
    return candidates(verb->verbs, {words.begin() + 1, words.end()});
  for (const auto& it : verb->parameters()) {
    if (!it->value.empty() && core::has(core::split(it->names, ','), words[words.size() - 2]))
      return core::contains(it->value, "|") ? core::split(it->value, '|') : Strings();
    if (words.back().starts_with('-') && !it->positional()) found.push_back(it->name());
  }
  const bool takes_name = std::ranges::any_of(verb->parameters(), &Parameter::names_deployment);
  return takes_name && !words.back().starts_with('-') ? deployment_names() : found;
}

Result<> print_completion_script(const CompletionOptions& options) {
  const std::map<std::string, const char*> scripts{{"bash", kBash}, {"zsh", kZsh}, {"fish", kFish}};
  if (!scripts.contains(options.shell))
    return bad_input("there are no completions for this shell", "name bash, zsh or fish", options.shell);
  print(scripts.at(options.shell));
  return {};
}

Result<> complete(const Options& options) {
  const Strings words = options.rest.empty() ? Strings{""} : options.rest;
  for (const std::string& it : candidates(all_verbs({}), words)) {
    if (it.starts_with(words.back())) print(it);
  }
  return {};
}

}  // namespace

Verb completion_verb() {
  return {"completion", "Print a shell's completions, which the package installs", print_completion_script};
}

Verb complete_verb() {
  return {.name = "complete", .handler = complete, .rest = Rest::kCommand};
}

}  // namespace sparkd::cli
