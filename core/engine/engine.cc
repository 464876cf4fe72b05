#include "core/engine/engine.h"

namespace sparkd::core {

Result<Strings> Engine::generate(const std::string& model) const {
  Strings words = traits.programs.front();
  words.push_back(model);
  return words;
}

Result<uint32_t> Engine::node_count(const LaunchBuilder& builder) const {
  uint32_t count = 1;
  for (const char* key : {"tensor_parallel", "pipeline_parallel", "data_parallel"}) count *= TRY(builder.degree(key));
  return count;
}

// The path pins the commit from the first start on, and an offline engine then misses no file that was skipped. The
// engine must go on serving under the model's name, unless only the path will do.
bool Engine::use_cached_model(RankBuilder& rank, const v1::Model& model) const {
  const std::optional<Word> word = word_for(rank.command, model);
  if (!word) return false;
  const Option* name = traits.options.find("served_model_name");
  const bool named = name != nullptr && rank.command.has(name->flag);
  const bool keeps_name = rank.command.recognised() && name != nullptr && (named || traits.takes_flags);
  const bool needed = model.gguf() || (!model.revision().empty() && traits.options.find("model_revision") == nullptr);
  if (!needed && (model.unmanaged() || !keeps_name || hides_revision(rank.command, model))) return false;
  std::string text = model.gguf() ? "\"$SPARKD_MODEL_FILE\"" : "\"$SPARKD_MODEL_PATH\"";
  // The name goes before the other flags, so that a name in a shell variable still wins.
  if (name != nullptr && !named) text += fmt::format(" {} {}", name->flag.front(), shell_quote(word->value));
  rank.command.rewrite(*word, text);
  return true;
}

Flag Engine::flag_for(const std::string& key) const {
  const Option* option = traits.options.find(key);
  return option != nullptr ? option->flag : Flag();
}

bool Engine::is_server(const Statement& statement) const {
  return std::ranges::any_of(traits.programs, [&](const Strings& program) { return runs(statement, program); });
}

std::optional<Word> Engine::model_word(const Command& command) const {
  if (command.has(traits.model_flag)) return command.value(traits.model_flag);
  for (const Strings& program : traits.programs) {
    std::optional<Word> word = word_after(command.words(), program);
    if (word && word->value == "serve") word = word_after(command.words(), {"serve"});
    if (word && !is_flag(*word)) return word;
  }
  return std::nullopt;
}

std::optional<Word> Engine::word_for(const Command& command, const v1::Model& model) const {
  const auto names = [&](const Word& it) {
    return it.value == model.repository() || it.value.starts_with(model.repository() + ":");
  };
  if (const std::optional<Word> word = model_word(command)) return names(*word) ? word : std::nullopt;
  // The model may also come after a flag's value.
  const Statement& words = command.words();
  for (size_t at = 1; command.recognised() && at < words.size(); ++at) {
    if (names(words[at]) && !is_flag(words[at - 1])) return words[at];
  }
  return std::nullopt;
}

bool Engine::hides_revision(const Command& command, const v1::Model& model) const {
  const Option* option = traits.options.find("model_revision");
  if (option == nullptr || !model.revision().empty()) return false;
  const std::optional<Word> written = command.value(option->flag);
  return written ? !written->literal : command.has({"--config"});
}

}  // namespace sparkd::core
