#include "core/recipe/sections.h"

namespace sparkd::core {
namespace {

// An entry is a name, or a map with a `name`.
Result<v1::Model> read_entry(Reader& parent, const Value& written) {
  v1::Model model;
  if (written.is_scalar()) {
    model.set_repository(written.text);
    return model;
  }
  Reader entry = TRY(parent.open(written));
  model.set_repository(TRY(entry.text("name")).value_or(""));
  if (model.repository().empty()) return Reader::wrong(written, "an entry with a `name`", "{name: org/model}");
  model.set_revision(TRY(entry.text("revision")).value_or(""));
  for (const std::string& pattern : TRY(entry.texts("allow_patterns"))) model.add_allow_patterns(pattern);
  for (const std::string& pattern : TRY(entry.texts("ignore_patterns"))) model.add_ignore_patterns(pattern);
  const Strings targets = TRY(entry.texts("target"));
  for (const std::string& target : has(targets, "-1") ? Strings() : targets) {
    const int64_t rank = to_integer(target).value_or(-1);
    if (rank < 0) return Reader::wrong(*entry.value("target"), "a list of ranks, or -1 for all", "target: [0]");
    model.add_ranks(static_cast<uint32_t>(rank));
  }
  TRY(entry.finish());
  return model;
}

// The section is {enabled, entries}, or the entries alone.
Result<std::vector<v1::Model>> read_entries(Reader& config, const std::string& key, bool* enabled = nullptr) {
  std::vector<const Value*> entries = config.items(key);
  if (const Value* section = config.value(key);
      section != nullptr && section->kind == Value::Kind::kMap && section->find("name") == nullptr) {
    Reader inner = TRY(config.open(*section));
    entries = inner.items("entries");
    const bool on = TRY(inner.flag("enabled")).value_or(true);
    if (!on) entries.clear();
    if (enabled != nullptr) *enabled = on;
    TRY(inner.finish());
  }
  std::vector<v1::Model> models;
  models.reserve(entries.size());
  for (const Value* entry : entries) models.push_back(TRY(read_entry(config, *entry)));
  return models;
}

Result<> read_distribution(Reader& top, Recipe& recipe) {
  Reader config = TRY(top.map("distribution_config"));
  recipe.more_models = TRY(read_entries(config, "models", &recipe.fetches_models));
  for (v1::Model& model : TRY(read_entries(config, "additional_models")))
    recipe.more_models.push_back(std::move(model));
  for (const v1::Model& image : TRY(read_entries(config, "containers"))) {
    if (image.repository() == TRY(top.text("container")) || image.repository() == "{container}") continue;
    config.warn(*config.value("containers"),
                fmt::format("{} is not pulled: a node pulls only the image that its rank runs", image.repository()));
  }
  return config.finish();
}

}  // namespace

Result<> read_models(Reader& top, Reader& runtime_config, Recipe& recipe) {
  recipe.model = TRY(top.word("model"));
  recipe.model_revision = TRY(top.word("model_revision"));
  recipe.projector = TRY(runtime_config.word("mmproj"));
  if (Value projector = TRY(top.word("mmproj")); !projector.is_null()) recipe.projector = std::move(projector);
  Reader cluster = TRY(top.map("cluster_config"));
  recipe.model_folder = TRY(cluster.path("resolved_model_path"));
  recipe.sandbox.set_model_cache(TRY(cluster.path("remote_cache_dir")));
  cluster.warn_unsupported({"local_cache_dir"}, "the client keeps no models");
  TRY(cluster.finish());
  return read_distribution(top, recipe);
}

}  // namespace sparkd::core
