#include "core/plan/draft_models.h"

#include <re2/re2.h>

#include "core/assets/asset.h"

namespace sparkd::core {
namespace {

// Returns each setting with its value, however it was written.
std::vector<std::pair<std::string, std::string>> speculation_settings(const LaunchBuilder& builder) {
  std::vector<std::pair<std::string, std::string>> found;
  for (const Statement& statement : scan_shell(builder.command.text()).value_or(Script()).statements) {
    for (size_t at = 0; at < statement.size(); ++at) {
      const std::string& word = statement[at].value;
      if (const size_t equals = word.find('='); equals != std::string::npos) {
        found.emplace_back(word.substr(0, equals), word.substr(equals + 1));
      } else if (word.starts_with('-') && at + 1 < statement.size()) {
        found.emplace_back(word, statement[at + 1].value);
      }
    }
  }
  found.insert(found.end(), builder.env.begin(), builder.env.end());
  // A default counts only if a hook, or a script that sparkd cannot read, may use it.
  for (const auto& [key, text] : builder.settings.texts()) {
    const auto names = [&](const Hook& it) { return contains(it.step.text(), "{" + key + "}"); };
    if (std::ranges::any_of(builder.recipe.before, names) || !builder.command.recognised())
      found.emplace_back(key, text);
  }
  return found;
}

std::string field_of(const std::string& object, const char* name) {
  std::string value;
  RE2::PartialMatch(object, fmt::format(R"(["']?\b{}["']?\s*:\s*["']?([^"',\s}}]+))", name), &value);
  return value;
}

// Adds tokenizers, adapters and llama.cpp's draft model. An adapter is NAME=REPOSITORY, or JSON with a `path`.
void add_companions(const LaunchBuilder& builder, std::vector<v1::Model>& models) {
  const auto add = [&](const Flag& flag, const v1::Model& traits) {
    for (const Word& word : builder.command.values(flag)) {
      const std::string name =
          word.value.starts_with('{') ? field_of(word.value, "(?:lora_)?path") : split(word.value, '=').back();
      if (const auto model = word.literal && contains(name, "/") ? parse_repository(name) : std::nullopt) {
        models.emplace_back(*model).MergeFrom(traits);
        models.back().set_guessed(true);
      }
    }
  };
  v1::Model tokenizer;
  for (const std::string& ending : words_of("safetensors gguf bin pt pth ckpt onnx onnx_data h5 msgpack ot tflite"))
    tokenizer.add_ignore_patterns("*." + ending);
  if (const std::string revision = builder.read("tokenizer_revision").value_or("main");
      revision != "main" && check_revision(revision))
    tokenizer.set_revision(revision);
  add({"--tokenizer", "--tokenizer-path"}, tokenizer);
  add({"--lora-modules", "--lora-m[odules]", "--lora-paths"}, {});
  v1::Model gguf;
  gguf.set_gguf(true);
  add({"-hfd", "-hfrd", "--hf-repo-draft", "--spec-draft-hf"}, gguf);
}

}  // namespace

std::vector<v1::Model> find_draft_models(const LaunchBuilder& builder) {
  static const RE2 model_key(
      R"((?i)(.*[-_])?(speculative([-_]config)?[-_.]model|speculator|draft(er)?([-_]model)?)([-_](path|dir|id|repo))?)");
  static const RE2 object_key(R"((?i).*spec(ulative)?[-_]config|--speculative[-_]c[onfi]*|-sc)");
  static const RE2 revision_key(R"((?i).*(speculative[-_]config\.|draft[-_]model[-_])revision)");
  std::vector<v1::Model> models;
  std::string revision;
  for (const auto& [key, value] : speculation_settings(builder)) {
    if (RE2::FullMatch(key, revision_key)) revision = value;
    const bool object = RE2::FullMatch(key, object_key);
    const std::string name = object                           ? field_of(value, "(?:speculative_)?model(?:_dir)?")
                             : RE2::FullMatch(key, model_key) ? value
                                                              : "";
    std::optional<v1::Model> model = contains(name, "/") ? parse_repository(name) : std::nullopt;
    if (!model) continue;
    model->set_guessed(true);
    if (object) model->set_revision(field_of(value, "revision"));
    models.push_back(*std::move(model));
  }
  for (v1::Model& model : models) {
    if (model.revision().empty()) model.set_revision(revision);
    if (!check_revision(model.revision()) || model.revision() == "main") model.clear_revision();
  }
  add_companions(builder, models);
  return models;
}

}  // namespace sparkd::core
