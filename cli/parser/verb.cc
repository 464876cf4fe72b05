#include "cli/parser/verb.h"

#include <algorithm>

#include <CLI/CLI.hpp>

#include "cli/output/terminal.h"
#include "cli/parser/examples.h"
#include "cli/parser/old_flags.h"
#include "core/paste/paste.h"
#include "platform/process.h"
#include "platform/version.h"

namespace sparkd::cli {
namespace {

void declare(CLI::App& parent, const Verb& verb) {
  CLI::App& app = *parent.add_subcommand(verb.name, verb.summary);
  app.footer(footer_with_examples(verb));
  if (verb.summary.empty()) app.group("");
  app.require_subcommand(verb.handler.run ? 0 : 1, 1);
  for (const Verb& inner : verb.verbs) declare(app, inner);
  for (const auto& parameter : verb.parameters()) {
    if (!parameter->positional() && parameter->value.empty()) {
      app.add_flag(parameter->names)->description(parameter->help)->disable_flag_override();
      continue;
    }
    CLI::Option& option = *app.add_option(parameter->names)->description(parameter->help)->type_name(parameter->value);
    option.required(parameter->count == Parameter::Count::kRequired);
    if (parameter->count == Parameter::Count::kMany) option.expected(0, -1)->allow_extra_args();
    if (!parameter->positional()) option.take_all();
    if (parameter->help.empty()) option.group("");
  }
}

// The innermost verb that the command line names, and its parser.
std::pair<const Verb*, const CLI::App*> chosen_verb(const std::vector<Verb>& verbs, const CLI::App& parent) {
  const CLI::App* app = parent.get_subcommands().front();
  const Verb& verb = *std::ranges::find(verbs, app->get_name(), &Verb::name);
  return app->get_subcommands().empty() ? std::pair(&verb, app) : chosen_verb(verb.verbs, *app);
}

// An option that was given to an outer verb counts too, as in `sparkd config --json set`.
Result<> store_values(const CLI::App& innermost, Options& options) {
  for (const auto& parameter : options.parameters()) {
    core::Strings words;
    for (const CLI::App* app = &innermost; app != nullptr; app = app->get_parent()) {
      if (const CLI::Option* option = app->get_option_no_throw(parameter->name()))
        words.insert(words.begin(), option->results().begin(), option->results().end());
    }
    if (!words.empty()) TRY(options.set(parameter->name(), words));
  }
  return {};
}

// Finds the verb that `word` names. `path` is what was typed before it, with a blank at its end.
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
  if (!outer->handler.run && words.size() > 1 && !words[1].starts_with('-'))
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
  if (verb != nullptr && verb->rest != Rest::kNothing)
    remedy = fmt::format("put {} after `--`, or {}",
                         verb->rest == Rest::kEngineFlags ? "the engine's own flags" : "what is for another program",
                         remedy);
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

// A `docker run` line needs no `--` before it. Two options that no engine has may also follow it.
void set_docker_line_apart(core::Strings& words) {
  auto line = words.begin() + 1;
  for (; line != words.end() && *line != "--"; ++line) {
    const bool is_value = core::contains(*line, "=") && (line - 1)->starts_with('-');
    if (!is_value && core::is_docker_run(core::Strings(line, words.end()))) break;
  }
  if (line == words.end() || *line == "--") return;
  core::Strings own(words.begin(), line);
  core::Strings rest{"--"};
  for (; line != words.end(); ++line) {
    if (*line == "--assume-nodes" && line + 1 != words.end()) {
      own.push_back(*line++);
      own.push_back(*line);
    } else {
      (*line == "--json" ? own : rest).push_back(*line);
    }
  }
  words = std::move(own);
  words.insert(words.end(), rest.begin(), rest.end());
}

Result<> parse_and_run(std::vector<Verb>& verbs, core::Strings words, Dispatch mode) {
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
  const Verb* outer = nullptr;
  if (words.empty() || !words.front().starts_with('-')) outer = TRY(name_verbs(verbs, words));
  if (outer != nullptr && outer->rest == Rest::kEngineFlags) set_docker_line_apart(words);
  // What follows `--` belongs to the engine, and no parser may touch it.
  const auto dashes = std::ranges::find(words, "--");
  const bool has_rest = dashes != words.end();
  const core::Strings rest(has_rest ? dashes + 1 : dashes, words.end());
  words.erase(dashes, words.end());
  Translated line{words};
  if (outer != nullptr && outer->rest == Rest::kEngineFlags) {
    line = TRY(translate_old_flags(words, *outer->handler.options));
    if (platform::environment_variable("VLLM_SPARK_EXTRA_DOCKER_ARGS"))
      line.warnings.emplace_back("VLLM_SPARK_EXTRA_DOCKER_ARGS has no effect: use -v and -e");
  }
  // Declaring every verb would slow every command. An old flag may have turned one verb into another.
  for (Verb& verb : verbs) {
    if (outer != nullptr && verb.name != line.words.front()) continue;
    add_examples(verb);
    declare(app, verb);
  }
  core::Strings reversed(line.words.rbegin(), line.words.rend());
  try {
    app.parse(reversed);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) return wrong_usage(app, error, outer);
    app.exit(error);
    return {};
  }
  const auto [verb, parser] = chosen_verb(verbs, app);
  if (!rest.empty() && verb->rest == Rest::kNothing)
    return bad_input(fmt::format("`{}` takes nothing after `--`", verb->name), "leave it out");
  if (mode == Dispatch::kCheckSyntax) return {};
  Options& options = *verb->handler.options;
  options.rest = rest;
  options.has_rest = has_rest;
  options.warnings = line.warnings;
  TRY(store_values(*parser, options));
  return verb->handler.run(options);
}

}  // namespace

int dispatch(std::vector<Verb> verbs, core::Strings words, Dispatch mode) {
  set_exit_status(0);
  const Result<> done = parse_and_run(verbs, std::move(words), mode).and_then(check_output);
  if (done) return exit_status();
  print_error(done.error());
  return done.error().kind == Error::Kind::kBadInput ? 2 : 1;
}

}  // namespace sparkd::cli
