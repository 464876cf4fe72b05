#include "core/plan/question.h"

#include <re2/re2.h>

#include "core/model/question.h"

namespace sparkd::core {
namespace {

// A question is answered before the rank's shell text has run, so it is asked only where that text changes nothing.
class PlainText {
 public:
  explicit PlainText(const Engine& engine) : engine_(engine) {}

  bool matters(const std::string& variable) const {
    return may_change_engine(variable) || has(engine_.traits.longer_context_variables, variable);
  }

  bool is_harmless(const std::string& text) const {
    const Result<Script> script = scan_shell(text);
    return script && !contains(text, ">") &&
           std::ranges::all_of(script->statements, [&](const Statement& it) { return is_harmless(it); });
  }

  // Returns the server's words from its program on, or none if anything else may change or replace it.
  Statement server_of(const Command& command) const {
    const std::string& text = command.text();
    const Statement& server = command.words();
    const size_t begin = server.front().span.begin;
    const auto may_follow = [&](const Statement& it) { return it.front().span.begin <= begin || is_harmless(it); };
    if (!is_harmless(text.substr(0, begin)) ||
        !std::ranges::all_of(scan_shell(text).value_or(Script()).statements, may_follow))
      return {};
    const auto program = std::ranges::find_if_not(
        server, [&](const Word& it) { return has(words_of("exec nohup env"), it.value) || sets_other_variable(it); });
    static const RE2 name(R"([\w./][\w./+-]*)");
    return program != server.end() && RE2::FullMatch(program->value, name) ? Statement(program, server.end())
                                                                           : Statement();
  }

 private:
  bool sets_other_variable(const Word& word) const {
    const std::string name = word.value.substr(0, word.value.find('='));
    return name != word.value && is_variable_name(name) && !matters(name);
  }

  bool is_harmless(const Statement& statement) const {
    static const Strings idle = words_of("echo printf cat tee set ulimit true : sleep wait");
    return has(idle, statement.front().value) ||
           std::all_of(statement.begin() + (statement.front().value == "export" ? 1 : 0), statement.end(),
                       [&](const Word& it) { return sets_other_variable(it); });
  }

  const Engine& engine_;
};

// Returns the server's first words, if they start the engine with no other program in between.
Strings launcher_in(const Engine& engine, const Statement& server) {
  Strings words;
  const std::string program = split(server.front().value, '/').back();
  for (const Word& word : server) {
    if (word.value != "-u") words.push_back(word.value);
  }
  for (Strings wanted : engine.traits.programs) {
    if (wanted.front() == "-m" && program.starts_with("python")) wanted.insert(wanted.begin(), program);
    if (program == wanted.front() && words.size() >= wanted.size() &&
        std::equal(wanted.begin() + 1, wanted.end(), words.begin() + 1))
      return {words.begin(), words.begin() + std::ssize(wanted)};
  }
  return {};
}

// Python's parser takes a short flag in many ways, and what follows a secret's flag may only look like one.
void add_asked_flags(const Engine& engine, const Statement& arguments, v1::EngineQuestion& question) {
  static const RE2 flag(R"((?s)(--?[A-Za-z][\w-]*)(\.\S*|=.*)?)", RE2::Latin1);
  static const RE2 takes_secret("--?(?:.*(?:key|token)|hft)");
  bool is_secret = false;
  for (const Word& word : arguments) {
    if (word.value == "--") break;
    std::string name;
    std::string rest;
    // The engine would open the file of --config as it is asked.
    const bool asked = !is_secret && RE2::FullMatch(word.value, flag, &name, &rest) && name != "--config" &&
                       (word.literal || rest.starts_with('=')) &&
                       (name.starts_with("--") || engine.traits.python_package.empty());
    const bool folds = engine.traits.takes_underscores && name.starts_with("--");
    if (asked) question.add_flags(folds ? replace_all(name, "_", "-") : name);
    if (!asked || !rest.empty()) question.add_flags(kBetweenFlags);
    is_secret = RE2::FullMatch(word.value, takes_secret);
  }
}

// The second line has arguments with which an engine that has ignored the question cannot get in the rank's way.
std::string help_command_of(const Engine& engine, const Strings& launcher) {
  constexpr const char* kNoModel = "/sparkd/no-model";
  const Flag& flag = engine.traits.model_flag;
  const bool takes_position = flag.empty() || (launcher.back() == "serve" && flag.front() == "--model");
  return fmt::format("{}\n{}{} --port 0", join(launcher, " "), takes_position ? "" : flag.front() + " ", kNoModel);
}

void ask_about_server(const Engine& engine, const RankBuilder& builder, const v1::Plan& plan, const Statement& server,
                      v1::EngineQuestion& question) {
  const Strings launcher = launcher_in(engine, server);
  const bool is_module = has(launcher, "-m");
  question.add_needs(
      need(kEngineNeed, server.front().value + (is_module ? " -m " + split(launcher[2], '.').front() : "")));
  if (launcher.empty() || builder.rank > 0 || !engine.traits.takes_flags) return;
  if (const std::optional<Word> model = engine.model_word(builder.command);
      model && model->literal && is_relative_model(engine, model->value) &&
      !builder.command.has({"-hf", "-hfr", "--hf-repo", "-mu", "--model-url", "-dr", "--docker-repo"}))
    question.add_needs(need(kPathNeed, model->value));
  if (plan.demand().limits_context())
    question.add_needs(need(kVariableNeed, join(engine.traits.longer_context_variables, " ")));
  // For a model that writes no text, `sglang serve` chooses another server, with other flags.
  if (builder.launch.readiness().style() == v1::Readiness::NO_INFERENCE && engine.traits.id == "sglang") return;
  question.set_help_command(help_command_of(engine, launcher));
  const auto last = std::ranges::find(server, launcher.back(), &Word::value);
  add_asked_flags(engine, Statement(last + 1, server.end()), question);
}

}  // namespace

void plan_question(const Engine& engine, const RankBuilder& builder, const v1::Plan& plan, v1::RankPlan& rank) {
  const v1::Launch& launch = builder.launch;
  if (launch.has_job()) return;
  v1::EngineQuestion& question = *rank.mutable_spec()->mutable_question();
  *question.mutable_optional_flags() = launch.optional_flags();
  if (plan.has_loader()) question.add_optional_flags(words_of(plan.loader().flags()).front());
  const std::string format = builder.command.value(engine.flag_for("load_format")).value_or(Word()).value;
  if (builder.rank == 0 && !launch.model_folder().empty() && builder.command.recognised() && format != "dummy")
    question.add_needs(need(kWeightsNeed));

  const PlainText text(engine);
  if (!std::ranges::all_of(launch.prelude(), [&](const std::string& it) { return text.is_harmless(it); }) ||
      std::ranges::any_of(rank.release().env(), [&](const v1::Variable& it) { return text.matters(it.name()); }))
    return;
  if (const Statement server = text.server_of(builder.command); builder.other_command.empty() && !server.empty())
    ask_about_server(engine, builder, plan, server, question);
  if (!builder.programs.empty()) question.add_needs(need(kProgramNeed, join(builder.programs, " ")));
}

std::optional<std::string> model_from_working_folder(const Engine& engine, const v1::Launch& launch) {
  const Result<Command> command = engine.parse(launch.command());
  if (!command || !engine.traits.uses_hub || !launch.sandbox().working_dir().empty()) return std::nullopt;
  const auto moves = [](const Statement& it) {
    return std::ranges::any_of(it, [](const Word& word) { return word.value == "cd" || word.value == "pushd"; });
  };
  const std::optional<Word> word = engine.model_word(*command);
  if (!word || !word->literal || word->value.empty() || contains("/~", word->value.substr(0, 1)) ||
      std::ranges::any_of(scan_shell(launch.command()).value_or(Script()).statements, moves))
    return std::nullopt;
  return word->value;
}

// Some versions of vLLM take ORG/NAME/FILE.gguf for a file on the Hub.
bool is_relative_model(const Engine& engine, const std::string& name) {
  static const RE2 dotted(R"(\.\.?(?:/.*)?)", RE2::Latin1);
  static const RE2 deep(R"(\w[^:/\n]*(?:/[^:/\n]+){2,}/?|\w[^:\n]*\.gguf)", RE2::Latin1);
  return RE2::FullMatch(name, dotted) ||
         (RE2::FullMatch(name, deep) && (engine.traits.python_package.empty() || !name.ends_with(".gguf")));
}

}  // namespace sparkd::core
