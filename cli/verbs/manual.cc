// The man page, the shells' completions and the docs' check, made from the verbs themselves.
#include "cli/connection/find.h"
#include "cli/examples.h"
#include "cli/output/terminal.h"
#include "cli/verbs/verbs.h"
#include "platform/process.h"
#include "platform/version.h"

namespace sparkd::cli {
namespace {

using core::Strings;

constexpr const char* kManualHead = R"(.SH NAME
sparkd \- serve language models on NVIDIA DGX Sparks
.SH SYNOPSIS
.B sparkd
.I COMMAND
[\fIOPTIONS\fR]
.SH DESCRIPTION
One program is the controller, the agent on each node, and the client.
Set up the head with \fBsudo sparkd init\fR, then serve a recipe with \fBsparkd run\fR.
The whole manual is in \fI/usr/share/doc/sparkd\fR.
.SH COMMANDS
)";

constexpr const char* kManualTail = R"(.SH ENVIRONMENT
.TP
.B SPARKD_HOST
ssh://[USER@]HOST[:PORT], to use the controller of another machine.
.TP
.B SPARKD_SOCKET
The controller's socket. It beats SPARKD_HOST.
.SH FILES
.TP
.I /etc/sparkd/controller.env\fR, \fP/etc/sparkd/agent.env
The services' options and variables.
.TP
.I /var/lib/sparkd
Their state.
.SH EXIT STATUS
0 done, 1 failed, 2 wrong usage or input.
)";

constexpr const char* kBash =
    R"(_sparkd() { mapfile -t COMPREPLY < <(sparkd complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null); }
complete -o default -F _sparkd sparkd)";
constexpr const char* kZsh = R"zsh(#compdef sparkd
local -a found=(${(f)"$(sparkd complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
if (($#found)); then compadd -a found; else _files; fi)zsh";
constexpr const char* kFish =
    R"(complete -c sparkd -a '(sparkd complete -- (commandline -opc)[2..-1] (commandline -ct | string collect -a) 2>/dev/null)')";

std::string roff(const std::string& text) {
  const std::string escaped =
      core::replace_all(core::replace_all(core::replace_all(text, "\\", "\\e"), "-", "\\-"), "…", "...");
  return "\\&" + core::replace_all(escaped, "\n", "\n.br\n\\&");
}

std::string manual_of(const Verb& verb, const std::string& path) {
  if (verb.summary.empty()) return "";
  std::string text = fmt::format(".SS {} {}\n{}.\n", path, verb.name, roff(verb.summary));
  if (!verb.footer.empty()) text += roff(verb.footer) + "\n";
  for (const Parameter& it : verb.parameters) {
    if (!it.help.empty())
      text += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(core::replace_all(it.names, ",", ", ")),
                          roff(it.value), roff(it.help));
  }
  for (const Verb& inner : verb.verbs) text += manual_of(inner, path + " " + verb.name);
  return text;
}

// Only from this machine's controller: a key press must not wait for ssh.
Strings deployment_names() {
  Strings names;
  if (platform::environment_variable("SPARKD_HOST")) return names;
  const auto status =
      find_controller().and_then([](const Client& it) { return it.status_within(std::chrono::seconds(1)); });
  if (!status) return names;
  for (const v1::WorkloadStatus& workload : status->workloads()) names.push_back(workload.name());
  return names;
}

// The last word is the one being typed. With nothing offered, the shell completes a file's name.
Strings candidates(const std::vector<Verb>& verbs, Strings words) {
  Strings found;
  for (const Verb& verb : words.size() > 1 ? std::vector<Verb>() : verbs) {
    if (!verb.summary.empty()) found.push_back(verb.name);
  }
  const auto verb = std::ranges::find(verbs, words.front(), &Verb::name);
  if (words.size() == 1 || verb == verbs.end() || std::find(words.begin(), words.end() - 1, "--") != words.end() - 1)
    return found;
  const bool is_inner = words.size() == 2 || !verb->run || std::ranges::count(verb->verbs, words[1], &Verb::name) > 0;
  if (!verb->verbs.empty() && !words[1].starts_with('-') && is_inner)
    return candidates(verb->verbs, {words.begin() + 1, words.end()});
  for (const Parameter& it : verb->parameters) {
    const Strings names = core::split(it.names, ',');
    if (!it.value.empty() && core::has(names, words[words.size() - 2]))
      return core::contains(it.value, "|") ? core::split(it.value, '|') : Strings();
    if (words.back().starts_with('-') && it.names.starts_with('-')) found.push_back(names.front());
  }
  const bool named = std::ranges::count(verb->parameters, deployment_name().help, &Parameter::help) > 0;
  return named && !words.back().starts_with('-') ? deployment_names() : found;
}

void disarm(Verb& verb) {
  if (verb.run) verb.run = [](const Arguments& /*arguments*/) { return Result<>(); };
  std::ranges::for_each(verb.verbs, disarm);
}

}  // namespace

Verb completion_verb() {
  const auto run = [](const Arguments& arguments) -> Result<> {
    const std::map<std::string, const char*> scripts{{"bash", kBash}, {"zsh", kZsh}, {"fish", kFish}};
    if (!scripts.contains(arguments.text("SHELL")))
      return bad_input("there are no completions for this shell", "name bash, zsh or fish", arguments.text("SHELL"));
    print(scripts.at(arguments.text("SHELL")));
    return {};
  };
  return {"completion",
          "Print a shell's completions, which the package installs",
          {{"SHELL", "", "bash, zsh or fish", Parameter::Count::kRequired}},
          run};
}

Verb complete_verb(AllVerbs all) {
  const auto run = [all](const Arguments& arguments) -> Result<> {
    const Strings words = arguments.rest.empty() ? Strings{""} : arguments.rest;
    for (const std::string& it : candidates(all(), words)) {
      if (it.starts_with(words.back())) print(it);
    }
    return {};
  };
  return {.name = "complete", .run = run, .takes_command = true};
}

// Reads what follows `--` as a command line, and runs nothing.
Verb parse_verb(AllVerbs all) {
  const auto run = [all](const Arguments& arguments) -> Result<> {
    std::vector<Verb> verbs = all();
    std::ranges::for_each(verbs, disarm);
    set_exit_status(dispatch(verbs, arguments.rest));
    return {};
  };
  return {.name = "parse", .run = run, .takes_command = true};
}

Verb manual_verb(AllVerbs all) {
  const auto run = [all](const Arguments& /*arguments*/) -> Result<> {
    std::string text = fmt::format(".TH SPARKD 1 \"\" \"sparkd {}\"\n.nh\n.ad l\n{}", platform::version(), kManualHead);
    for (const Verb& verb : all()) text += manual_of(with_examples(verb), "sparkd");
    print_bytes(text + kManualTail);
    return {};
  };
  return {.name = "manual", .run = run};
}

}  // namespace sparkd::cli
