#include "core/derive/hub.h"

#include <set>

#include "core/assets/asset.h"
#include "core/assets/listing.h"
#include "core/derive/model_json.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

constexpr std::string_view kQuantizedTag = "base_model:quantized:";

Result<v1::HubReply> ask(const ReadHub& hub, const std::string& path, uint64_t most_bytes = kMaxMetadataBytes) {
  v1::HubRead request;
  request.set_path(path);
  request.set_most_bytes(most_bytes);
  return hub(request);
}

std::string percent_encoded(const std::string& text, std::string_view kept) {
  std::string encoded;
  for (const char letter : text) {
    const bool plain = std::isalnum(letter) != 0 || contains("-._", {&letter, 1}) || contains(kept, {&letter, 1});
    encoded += plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return encoded;
}

Result<v1::Manifest> list_files(const ReadHub& hub, const std::string& repository, const std::string& revision) {
  v1::Manifest manifest;
  std::set<std::string> seen;
  for (std::string path = fmt::format("/api/models/{}/tree/{}?recursive=true", repository, revision); !path.empty();) {
    if (!seen.insert(path).second || seen.size() > kMaxFiles)
      return fail("the Hub's list of files does not end", "check HF_ENDPOINT");
    const v1::HubReply page = TRY(ask(hub, path));
    TRY(add_tree_page(page.body(), manifest));
    path = page.next_path();
  }
  return manifest;
}

bool is_repository(const std::string& name) {
  const std::optional<v1::Model> model = parse_repository(name);
  return model && model->repository() == name && contains(name, "/");
}

// The publisher's own come first, and then the most downloaded. A mirror may have no search.
Strings quantized_repositories(const ReadHub& hub, const ModelFiles& files) {
  constexpr size_t kMostAsked = 16;
  static const RE2 suffix("(?i)-(bf16|fp8|nvfp4|awq|gguf)$");
  static const RE2 foreign("(?i)mlx|exl[23]|onnx|openvino|bnb");
  std::string stem = files.name;
  RE2::Replace(&stem, suffix, "");
  Strings names;
  for (const char* ending : {"-FP8", "-NVFP4", "-AWQ", "-GPTQ-Int4", "-GGUF"}) names.push_back(stem + ending);
  for (const std::string& base : {files.name, files.quantized_from}) {
    if (base.empty()) continue;
    const Result<v1::HubReply> found =
        ask(hub, fmt::format("/api/models?filter={}{}&sort=downloads&limit=30", kQuantizedTag, base));
    for (const ModelJson& entry : parse_model_json(found ? found->body() : "").value_or(ModelJson())) {
      const std::string name = text_at(entry, "id");
      if (is_repository(name) && !has(names, name) && !RE2::PartialMatch(name, foreign)) names.push_back(name);
    }
  }
  std::erase(names, files.name);
  names.resize(std::min(names.size(), kMostAsked));
  return names;
}

// Returns the largest of the repository's quantizations that fits, or "".
std::string fitting_in(const std::string& name, const v1::Manifest& manifest, ModelMetadata model,
                       const std::vector<OfferedNode>& nodes) {
  const uint64_t too_large = model.weight_bytes;
  Strings choices = gguf_quantizations(manifest);
  if (choices.empty()) choices.emplace_back();
  std::pair<uint64_t, std::string> best;
  for (const std::string& choice : choices) {
    v1::Model wanted;
    wanted.set_quantization(choice);
    model.weight_bytes = weights_on_disk(manifest, wanted);
    if (model.weight_bytes < too_large && model.weight_bytes > best.first && choose_size(model, nodes, {}))
      best = {model.weight_bytes, choice.empty() ? name : fmt::format("{}:{}", name, choice)};
  }
  return best.second.empty() ? "" : fmt::format("{} ({})", best.second, memory_text(best.first));
}

}  // namespace

Result<ModelFiles> open_repository(const ReadHub& hub, const std::string& repository, const std::string& revision) {
  const std::string at_revision = percent_encoded(revision.empty() ? "main" : revision, "");
  const v1::HubReply reply = TRY(ask(hub, fmt::format("/api/models/{}/revision/{}", repository, at_revision)));
  TRY(read_commit(reply.body()));
  const ModelJson about = parse_model_json(reply.body()).value_or(ModelJson());
  // The Hub knows a model in any letter case, but a cache has one folder for each.
  const std::string name = lower(text_at(about, "id")) == lower(repository) ? text_at(about, "id") : repository;
  ModelFiles files{name, TRY(list_files(hub, name, at_revision))};
  files.read = [&hub, name, at_revision](const std::string& path, uint64_t most_bytes) -> Result<std::string> {
    return TRY(ask(hub, fmt::format("/{}/resolve/{}/{}", name, at_revision, percent_encoded(path, "/")), most_bytes))
        .body();
  };
  files.chat_template = text_at(member_of(about, "gguf"), "chat_template");
  for (const ModelJson& tag : member_of(about, "tags")) {
    const std::string text = tag.is_string() ? tag.get<std::string>() : "";
    if (text.starts_with(kQuantizedTag) && is_repository(text.substr(kQuantizedTag.size())))
      files.quantized_from = text.substr(kQuantizedTag.size());
  }
  return files;
}

Result<std::string> architecture_of(const ReadHub& hub, const std::string& repository) {
  const v1::HubReply config = TRY(ask(hub, fmt::format("/{}/resolve/main/config.json", repository)));
  return TRY(shape_of_config(config.body())).architecture;
}

Strings smaller_quantizations(const ReadHub* hub, const ModelFiles& files, const ModelMetadata& model,
                              const std::vector<OfferedNode>& nodes) {
  constexpr size_t kMostShown = 3;
  Strings found{fitting_in(files.name, files.manifest, model, nodes)};
  std::erase(found, "");
  for (const std::string& name : hub != nullptr && found.empty() ? quantized_repositories(*hub, files) : Strings()) {
    const std::string fitting = fitting_in(name, list_files(*hub, name, "main").value_or(v1::Manifest()), model, nodes);
    if (!fitting.empty()) found.push_back(fitting);
    if (found.size() == kMostShown) break;
  }
  return found;
}

}  // namespace sparkd::core
