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
  }
}

Result<> run_chosen(const std::vector<Verb>& verbs, const CLI::App& parent, Arguments arguments) {
  const CLI::App& app = *parent.get_subcommands().front();
  const Verb& verb = *std::ranges::find(verbs, app.get_name(), &Verb::name);
  for (const Parameter& parameter : verb.parameters) {
    const CLI::Option& option = *app.get_option(first_name(parameter));
    if (option.count() > 0) arguments.values[first_name(parameter)] = option.results();
  }
  if (!app.get_subcommands().empty()) return run_chosen(verb.verbs, app, std::move(arguments));
  if (!arguments.rest.empty() && !verb.takes_rest && !verb.takes_command)
    return bad_input(fmt::format("`{}` takes nothing after `--`", verb.name), "leave it out");
  return verb.run(arguments);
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
  const std::string first = words.empty() ? "" : words.front();
  core::Strings names;
  std::ranges::transform(verbs, std::back_inserter(names), &Verb::name);
  if (!first.starts_with('-') && std::ranges::count(names, first) == 0) {
    const std::string meant = core::nearest(first, names);
    return bad_input(
        first.empty() ? "no command was given" : fmt::format("there is no command `{}`", first),
        meant.empty() ? "`sparkd --help` lists the commands" : fmt::format("did you mean `sparkd {}`?", meant));
  }
  // What follows `--` belongs to the engine, and no parser may touch it.
  const auto dashes = std::ranges::find(words, "--");
  Arguments arguments{.rest = {dashes == words.end() ? dashes : dashes + 1, words.end()}};
  words.erase(dashes, words.end());
  const bool launches = std::ranges::any_of(verbs, [&](const Verb& it) { return it.name == first && it.takes_rest; });
  const bool passes_on =
      std::ranges::any_of(verbs, [&](const Verb& it) { return it.name == first && it.takes_command; });
  if (launches) {
    Translated translated = TRY(translate_old_flags(words));
    words = std::move(translated.words);
    arguments.warnings = std::move(translated.warnings);
    if (platform::environment_variable("VLLM_SPARK_EXTRA_DOCKER_ARGS"))
      arguments.warnings.emplace_back("VLLM_SPARK_EXTRA_DOCKER_ARGS has no effect: use -v and -e");
  }
  // Declaring them all would slow every command. An old flag may have turned one verb into another.
  for (const Verb& verb : verbs) {
    if (first.starts_with('-') || verb.name == words.front()) declare(app, with_examples(verb));
  }
  core::Strings reversed(words.rbegin(), words.rend());
  try {
    app.parse(reversed);
  } catch (const CLI::ParseError& error) {
    if (launches && error.get_name() == "ExtrasError")
      return bad_input(error.what(),
                       fmt::format("put the engine's own flags after `--`, or see `sparkd {} --help`", first));
    if (passes_on && error.get_name() == "ExtrasError")
      return bad_input(error.what(),
                       fmt::format("put what is for another program after `--`, or see `sparkd {} --help`", first));
    if (error.get_exit_code() != 0)
      return bad_input(error.what(), fmt::format("see `sparkd {}--help`", first.starts_with('-') ? "" : first + " "));
    app.exit(error);
    return {};
  }
  return run_chosen(verbs, app, std::move(arguments));
}

}  // namespace

Result<std::optional<uint32_t>> Arguments::number(const std::string& name, uint32_t lowest, uint32_t highest) const {
  if (!has(name)) return std::nullopt;
  const int64_t value = core::to_integer(text(name)).value_or(-1);
  if (value < lowest || value > highest) {
    return bad_input(fmt::format("`{}` is not a number from {} to {}", text(name), lowest, highest),
                     "give a whole number in that range", name);
  }
  return static_cast<uint32_t>(value);
}

int dispatch(const std::vector<Verb>& verbs, core::Strings words) {
  const Result<> done = parse_and_run(verbs, std::move(words)).and_then(check_output);
  if (done) return exit_status();
  print_error(done.error());
  return done.error().kind == Error::Kind::kBadInput ? 2 : 1;
}

}  // namespace sparkd::cli
