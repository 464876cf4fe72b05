#include "core/derive/metadata.h"

#include <set>

#include "core/assets/listing.h"
#include "core/derive/model_json.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

Strings paths_in(const v1::Manifest& manifest) {
  Strings paths;
  for (const v1::File& file : manifest.files()) paths.push_back(file.path());
  return paths;
}

// Returns the first part of the GGUF file that would be served, or "" for a model in another format.
std::string served_gguf(const v1::Manifest& manifest, const v1::Model& wanted) {
  Strings paths;
  for (const v1::File& file : select_files(manifest, wanted).value_or(Files())) paths.push_back(file.path());
  return choose_gguf(paths, wanted).file;
}

// Returns "" if the model has no such file.
Result<std::string> read_small(const ModelFiles& files, const std::string& path) {
  if (!has(paths_in(files.manifest), path)) return "";
  return files.read(path, kMaxMetadataBytes);
}

// tokenizer_config.json has one template, or a list of them by name.
Result<std::string> read_chat_template(const ModelFiles& files) {
  if (std::string own = TRY(read_small(files, "chat_template.jinja")); !own.empty())
    return own + TRY(read_small(files, "additional_chat_templates/tool_use.jinja"));
  std::string all;
  for (const char* path : {"tokenizer_config.json", "chat_template.json"}) {
    if (!all.empty()) break;
    const ModelJson json = parse_model_json(TRY(read_small(files, path))).value_or(ModelJson());
    all = text_at(json, "chat_template");
    for (const ModelJson& entry : member_of(json, "chat_template")) all += text_at(entry, "template");
  }
  return all;
}

Result<ModelMetadata> read_gguf_metadata(const ModelFiles& files, const std::string& file) {
  constexpr const char* kTemplate = "tokenizer.chat_template";
  // The sizes come first, and the template after megabytes of vocabulary.
  GgufHeader header = TRY(at(file, read_gguf_header(TRY(files.read(file, kMiB)))));
  const bool enough = shape_of_gguf(header).context_tokens > 0 && !files.chat_template.empty();
  if (!header.whole && !enough) header = TRY(at(file, read_gguf_header(TRY(files.read(file, kMaxMetadataBytes)))));
  const std::string chat_template = header.texts.contains(kTemplate) ? header.texts[kTemplate] : files.chat_template;
  ModelMetadata model{.shape = shape_of_gguf(header), .gguf_file = file};
  const std::vector<uint64_t>& pooling = header.numbers[model.shape.architecture + ".pooling_type"];
  constexpr uint64_t kRanking = 4;
  model.projector = choose_gguf(paths_in(files.manifest), {}).projector;
  model.pools = (!pooling.empty() && pooling.front() > 0) || contains(model.shape.architecture, "bert");
  model.reranks = model.pools && (has(pooling, kRanking) || contains(lower(file), "rerank"));
  model.chats = !model.pools;  // llama.cpp has a template for a file that has none.
  if (model.chats) model.parsers.has_tools = choose_parsers(chat_template, "", files.name).has_tools;
  return model;
}

Failure no_configuration(const ModelFiles& files) {
  const Strings paths = paths_in(files.manifest);
  if (has(paths, "adapter_config.json"))
    return bad_input("this is an adapter, which needs its base model",
                     "run that model, with `-- --enable-lora --lora-modules NAME=ADAPTER`");
  return bad_input("there is neither a config.json nor a GGUF file, so this is no model that sparkd can work out",
                   "name a language model, or write a recipe with the command that serves this one");
}

Result<ModelMetadata> read_transformers_metadata(const ModelFiles& files) {
  const Strings paths = paths_in(files.manifest);
  const char* config = has(paths, "config.json") ? "config.json" : "params.json";
  if (!has(paths, config)) return no_configuration(files);
  const std::string quantization = TRY(read_small(files, "hf_quant_config.json"));
  ModelMetadata model{
      TRY(at(files.name + "/" + config, shape_of_config(TRY(read_small(files, config)), quantization)))};
  const std::string& architecture = model.shape.architecture;
  static const RE2 pooling(
      ".*(Classification|ForMaskedLM|ForRewardModeling|ForTextEncoding|RewardModel)|"
      ".*(Bert|BERT|Roberta|MPNet|Embedding|Qwen[23]|Gemma3Text|Mistral|Llama)Model");
  model.pools = has(paths, "modules.json") || RE2::FullMatch(architecture, pooling) ||
                contains(lower(files.name.substr(files.name.rfind('/') + 1)), "embedding");
  model.reranks = contains(lower(files.name), "rerank");
  // A tokenizer or a processor may have code too.
  model.shape.has_own_code = model.shape.has_own_code || std::ranges::any_of(paths, [](const std::string& it) {
                               return it.ends_with(".py") && !contains(it, "/");
                             });
  if (model.pools || model.reranks) return model;
  // Mistral's own tokenizer writes the prompts itself.
  const std::string chat_template = TRY(read_chat_template(files));
  const bool by_mistral = chat_template.empty() && has(paths, "tekken.json");
  model.parsers = by_mistral
                      ? Parsers{true, "mistral", "", false, "it has Mistral's tokenizer"}
                      : choose_parsers(chat_template, architecture, files.name.substr(files.name.rfind('/') + 1));
  model.chats = !chat_template.empty() || model.parsers.has_tools;
  return model;
}

}  // namespace

uint64_t weights_on_disk(const v1::Manifest& manifest, const v1::Model& wanted) {
  static const RE2 loaded(R"([^/]*\.safetensors|pytorch_model[^/]*\.bin|.*\.gguf)");
  Files files = select_files(manifest, wanted).value_or(Files());
  if (std::ranges::any_of(files, [](const v1::File& it) { return it.path().starts_with("model-00001-of-"); }))
    std::erase_if(files, [](const v1::File& it) { return it.path() == "model.safetensors"; });
  uint64_t bytes = 0;
  for (const v1::File& file : files) {
    if (RE2::FullMatch(file.path(), loaded)) bytes += file.size();
  }
  return bytes;
}

v1::Manifest only_gguf(const v1::Manifest& manifest, const std::string& file) {
  const Strings parts = parts_of(file);
  // Where several models share a folder, a projector may be another's.
  const bool alone = std::ranges::all_of(paths_in(manifest), [&](const std::string& it) {
    return !it.ends_with(".gguf") || contains(it, "mmproj") || has(parts, it);
  });
  v1::Manifest kept;
  for (const v1::File& it : manifest.files()) {
    if (has(parts, it.path()) || (alone && contains(it.path(), "mmproj"))) *kept.add_files() = it;
  }
  return kept;
}

Strings gguf_quantizations(const v1::Manifest& manifest) {
  static const RE2 form(R"((?i).*?[-._/]((?:UD-)?(?:[IT]?Q\d\w*|B?F(?:16|32)|(?:MX|NV)FP4\w*))(?:-\d+-of-\d+)?\.gguf)");
  std::set<std::string> found;
  for (const std::string& path : paths_in(manifest)) {
    if (std::string name; !contains(path, "mmproj") && RE2::FullMatch("/" + path, form, &name)) found.insert(name);
  }
  return {found.begin(), found.end()};
}

Result<ModelMetadata> read_metadata(const ModelFiles& files, const v1::Model& wanted) {
  const std::string gguf = served_gguf(files.manifest, wanted);
  if (gguf.empty() && !wanted.quantization().empty()) {
    const Strings others = gguf_quantizations(files.manifest);
    return bad_input(fmt::format("there is no GGUF file with `{}` in its name", wanted.quantization()),
                     others.empty() ? "leave out the colon and what follows it, or name a repository of GGUF files"
                                    : "choose among " + join(others, ", "),
                     files.name);
  }
  ModelMetadata model =
      TRY(at(files.name, gguf.empty() ? read_transformers_metadata(files) : read_gguf_metadata(files, gguf)));
  // vLLM loads weights of 32 bits in 16.
  model.weight_bytes = weights_on_disk(files.manifest, wanted) / (model.shape.float32 ? 2 : 1);
  if (model.weight_bytes > 0) return model;
  return bad_input("the model has no weights that vLLM or llama.cpp reads",
                   "name one with safetensors or GGUF files, or finish its download", files.name);
}

Result<> check_whole(const ModelFiles& files, const ModelMetadata& model) {
  const Strings paths = paths_in(files.manifest);
  Strings needed = parts_of(model.gguf_file);
  if (model.gguf_file.empty()) {
    const auto first = std::ranges::find_if(paths, [](const std::string& it) { return it.starts_with("model-"); });
    needed = first != paths.end() && first->ends_with(".safetensors") ? parts_of(*first) : Strings();
    // Some converters count from 0, so an index knows better.
    if (has(paths, "model.safetensors.index.json") && !has(paths, "model.safetensors"))
      needed = read_shard_index(TRY(read_small(files, "model.safetensors.index.json")));
  }
  std::erase_if(needed, [&](const std::string& it) { return has(paths, it); });
  if (needed.empty()) return {};
  return bad_input(fmt::format("the model lacks {}{}", needed.front(),
                               needed.size() > 1 ? " and " + count_of(needed.size() - 1, "more file") : ""),
                   "finish its download or its copy");
}

}  // namespace sparkd::core
