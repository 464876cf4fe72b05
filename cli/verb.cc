#include "cli/verb.h"

#include <algorithm>

#include <CLI/CLI.hpp>

#include "cli/examples.h"
#include "cli/output/terminal.h"
#include "cli/sources/old_flags.h"
#include "platform/process.h"
#include "platform/version.h"

namespace sparkd::cli {
namespace {

std::string first_name(const Parameter& parameter) {
  return core::split(parameter.names, ',').front();
}

void declare(CLI::App& parent, const Verb& verb) {
  CLI::App& app = *parent.add_subcommand(verb.name, verb.summary);
  app.footer(verb.footer);
  if (verb.summary.empty()) app.group("");
  app.require_subcommand(verb.run ? 0 : 1, 1);
  for (const Verb& inner : verb.verbs) declare(app, inner);
  for (const Parameter& parameter : verb.parameters) {
    const bool positional = !parameter.names.starts_with('-');
    if (!positional && parameter.value.empty()) {
      app.add_flag(parameter.names)->description(parameter.help)->disable_flag_override();
      continue;
    }
    CLI::Option& option = *app.add_option(parameter.names)->description(parameter.help)->type_name(parameter.value);
    option.required(parameter.count == Parameter::Count::kRequired);
    if (positional && parameter.count == Parameter::Count::kMany) option.expected(0, -1)->allow_extra_args();
    if (!positional) option.take_all();
    if (parameter.help.empty()) option.group("");
    if (!parameter.former.empty()) app.add_option(parameter.former)->take_all()->group("");
  }
}

Result<> run_chosen(const std::vector<Verb>& verbs, const CLI::App& parent, Arguments arguments) {
  const CLI::App& app = *parent.get_subcommands().front();
  const Verb& verb = *std::ranges::find(verbs, app.get_name(), &Verb::name);
  for (const Parameter& parameter : verb.parameters) {
    for (const std::string& name : {parameter.former, first_name(parameter)}) {
      if (name.empty() || app.count(name) == 0) continue;
      std::ranges::copy(app.get_option(name)->results(), std::back_inserter(arguments.values[first_name(parameter)]));
    }
  }
  if (!app.get_subcommands().empty()) return run_chosen(verb.verbs, app, std::move(arguments));
  if (!arguments.rest.empty() && !verb.takes_rest && !verb.takes_command)
    return bad_input(fmt::format("`{}` takes nothing after `--`", verb.name), "leave it out");
  return verb.run(arguments);
}

// The verb that `word` names. `path` is what was typed before it, with a blank at its end.
Result<const Verb*> find_verb(const std::vector<Verb>& verbs, const std::string& word, const std::string& path) {
  const std::map<std::string, core::Strings> synonyms{
      {"rm", {"rm", "remove", "revoke"}}, {"remove", {"remove", "rm", "revoke"}}, {"ls", {"ls", "list"}}};
  for (const std::string& name : synonyms.contains(word) ? synonyms.at(word) : core::Strings{word}) {
    if (const auto found = std::ranges::find(verbs, name, &Verb::name); found != verbs.end()) return &*found;
  }
  if (const std::string advice = path.empty() ? advice_for_old_verb(word) : ""; !advice.empty())
    return bad_input(fmt::format("there is no command `{}`", word), advice);
  core::Strings names;
  std::ranges::transform(verbs, std::back_inserter(names), &Verb::name);
  const std::string meant = core::nearest(word, names);
  const std::string listed = path.empty() ? "`sparkd --help` lists the commands" : "use " + core::join(names, ", ");
  return bad_input(word.empty() ? "no command was given" : fmt::format("there is no command `{}{}`", path, word),
                   meant.empty() ? listed : fmt::format("did you mean `sparkd {}{}`?", path, meant));
}

// Puts each verb's own name in place of a synonym. Returns the outer verb.
Result<const Verb*> name_verbs(const std::vector<Verb>& verbs, core::Strings& words) {
  const Verb* outer = TRY(find_verb(verbs, words.empty() ? "" : words[0], ""));
  words[0] = outer->name;
  if (!outer->run && words.size() > 1 && !words[1].starts_with('-'))
    words[1] = TRY(find_verb(outer->verbs, words[1], outer->name + " "))->name;
  return outer;
}

Failure wrong_usage(const CLI::App& root, const CLI::ParseError& error, const Verb* verb) {
  const CLI::App* app = &root;
  std::string path = root.get_name();
  while (!app->get_subcommands().empty()) {
    app = app->get_subcommands().front();
    path += " " + app->get_name();
  }
  std::string remedy = fmt::format("see `{} --help`", path);
  const core::Strings stray = root.remaining(true);
  const auto flag = std::ranges::find_if(stray, [](const std::string& it) { return it.starts_with('-'); });
  if (stray.empty() || (flag == stray.end() && error.get_exit_code() != static_cast<int>(CLI::ExitCodes::ExtrasError)))
    return bad_input(error.what(), remedy);
  if (verb != nullptr && (verb->takes_rest || verb->takes_command))
    remedy = fmt::format("put {} after `--`, or {}",
                         verb->takes_rest ? "the engine's own flags" : "what is for another program", remedy);
  if (flag == stray.end())
    return bad_input(fmt::format("`{}` did not expect `{}`", path, core::join(stray, " ")), remedy);
  core::Strings known;
  for (const CLI::Option* option : app->get_options()) {
    if (!option->get_group().empty()) known.push_back(option->get_name());
  }
  const std::string name = flag->substr(0, flag->find('='));
  return bad_input(fmt::format("`{}` has no {}{}", path, name, name.size() > 2 ? core::did_you_mean(name, known) : ""),
                   remedy);
}

Result<> parse_and_run(const std::vector<Verb>& verbs, core::Strings words) {
  CLI::App app("Serves language models on NVIDIA DGX Sparks.", "sparkd");
  app.set_version_flag("--version", "sparkd " + platform::version());
  app.require_subcommand(1);
  app.footer(
      "Exit status: 0 done, 1 failed, 2 wrong usage or input. \nSPARKD_HOST=ssh://USER@HEAD uses another machine's "
      "controller.");
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  const Verb* named = nullptr;
  if (words.empty() || !words.front().starts_with('-')) named = TRY(name_verbs(verbs, words));
  // What follows `--` belongs to the engine, and no parser may touch it.
  const auto dashes = std::ranges::find(words, "--");
  Arguments arguments{.rest = {dashes == words.end() ? dashes : dashes + 1, words.end()}};
  words.erase(dashes, words.end());
  if (named != nullptr && named->takes_rest) {
    Translated translated = TRY(translate_old_flags(words));
    words = std::move(translated.words);
    arguments.warnings = std::move(translated.warnings);
    if (platform::environment_variable("VLLM_SPARK_EXTRA_DOCKER_ARGS"))
      arguments.warnings.emplace_back("VLLM_SPARK_EXTRA_DOCKER_ARGS has no effect: use -v and -e");
  }
  // Declaring them all would slow every command. An old flag may have turned one verb into another.
  for (const Verb& verb : verbs) {
    if (named == nullptr || verb.name == words.front()) declare(app, with_examples(verb));
  }
  core::Strings reversed(words.rbegin(), words.rend());
  try {
    app.parse(reversed);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) return wrong_usage(app, error, named);
    app.exit(error);
    return {};
  }
  return run_chosen(verbs, app, std::move(arguments));
}

}  // namespace

int dispatch(const std::vector<Verb>& verbs, core::Strings words) {
  const Result<> done = parse_and_run(verbs, std::move(words)).and_then(check_output);
  if (done) return exit_status();
  print_error(done.error());
  return done.error().kind == Error::Kind::kBadInput ? 2 : 1;
}

}  // namespace sparkd::cli
