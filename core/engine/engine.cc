#include "core/engine/engine.h"

namespace sparkd::core {

Result<Strings> Engine::generate(const std::string& model) const {
  Strings words = traits.programs.front();
  words.push_back(model);
  return words;
}

Result<uint32_t> Engine::node_count(const Draft& draft) const {
  uint32_t count = 1;
  for (const char* key : {"tensor_parallel", "pipeline_parallel", "data_parallel"}) count *= TRY(draft.degree(key));
  return count;
}

// Needed for a GGUF file, and for a pinned revision that the engine has no flag for.
bool Engine::use_cached_model(RankDraft& rank, const v1::Model& model) const {
  const std::optional<Word> word = model_word(rank.command);
  const bool needed = model.gguf() || (!model.revision().empty() && traits.options.find("model_revision") == nullptr);
  if (!needed || !word || !word->value.starts_with(model.repository())) return false;
  rank.command.rewrite(*word, model.gguf() ? "\"$SPARKD_MODEL_FILE\"" : "\"$SPARKD_MODEL_PATH\"");
  const Option* name = traits.options.find("served_model_name");
  if (name != nullptr && !rank.command.has(name->flag)) rank.command.set(name->flag, {word->value});
  return true;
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

}  // namespace sparkd::core
