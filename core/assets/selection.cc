#include "core/assets/selection.h"

#include <fnmatch.h>

#include <functional>
#include <set>

#include <re2/re2.h>

#include "core/assets/asset.h"

namespace sparkd::core {
namespace {

std::string folder_of(const std::string& path) {
  return path.substr(0, path.rfind('/') + 1);
}

std::string base_of(const std::string& path) {
  return lower(path.substr(path.rfind('/') + 1));
}

bool is_draft(const std::string& path) {
  const std::string name = path.substr(folder_of(path).size());
  return contains("/" + path, "/MTP/") || std::ranges::any_of(kDraftMarks, std::bind_front(contains, name));
}

// A file that has `part` as a whole beats one that only contains it, as BF16 contains F16.
std::string pick(const Strings& files, const std::string& part) {
  const RE2 whole(fmt::format("(?i)(^|[-./]){}($|[-./])", RE2::QuoteMeta(part)));
  auto found = std::ranges::find_if(files, [&](const std::string& it) { return RE2::PartialMatch(it, whole); });
  if (found == files.end())
    found = std::ranges::find_if(files, [&](const std::string& it) { return contains(lower(it), lower(part)); });
  return found != files.end() ? *found : "";
}

std::string pick_or_prefer(const Strings& files, const std::string& wanted, const Strings& preferred) {
  for (const std::string& part : wanted.empty() ? preferred : Strings{wanted}) {
    if (std::string file = pick(files, part); !file.empty()) return file;
  }
  return "";
}

// Matches as the Hub's client does: * crosses folders, and a closing slash means all files below.
bool matches(const google::protobuf::RepeatedPtrField<std::string>& patterns, const std::string& path) {
  return std::ranges::any_of(patterns, [&](const std::string& it) {
    return ::fnmatch((it.ends_with('/') ? it + "*" : it).c_str(), path.c_str(), FNM_NOESCAPE) == 0;
  });
}

Result<> keep_one_quantization(Strings& paths, const v1::Model& model) {
  const GgufChoice choice = choose_gguf(paths, model);
  if (choice.file.empty() || (choice.projector.empty() && !model.projector().empty())) {
    constexpr size_t kMaxShown = 12;
    std::erase_if(paths, [](const std::string& it) { return !it.ends_with(".gguf") || parts_of(it).front() != it; });
    paths.resize(std::min(paths.size(), kMaxShown));
    return fail(fmt::format("{} has no GGUF file with `{}` in its name", model.repository(),
                            choice.file.empty() ? model.quantization() : model.projector()),
                fmt::format("choose among {}; for a newer upload, pass --pull",
                            paths.empty() ? "its other files" : join(paths, ", ")));
  }
  Strings parts = parts_of(choice.file);
  std::ranges::copy(parts_of(choice.draft), std::back_inserter(parts));
  std::erase_if(paths, [&](const std::string& it) {
    return (is_weights(it) || contains(base_of(it), "imatrix")) && !has(parts, it) && it != choice.projector;
  });
  return {};
}

// Drops copies of the weights in formats that engines do not read. Other files, such as a second head's .pt, stay.
void drop_other_formats(Strings& paths, const v1::Model& model) {
  static const RE2 export_folder("(original|metal|onnx|openvino|coreml)/.*");
  static const RE2 foreign(R"((tf|flax|rust)_model[.-].*|.*\.(onnx|onnx_data|tflite|gguf|nemo)|consolidated.*\.pth)");
  static const RE2 pickled(R"((diffusion_)?(pytorch|adapter)_model.*\.bin(\.index\.json)?|model\.(pt|ckpt))");
  static const RE2 mistral(R"(consolidated.*\.safetensors(\.index\.json)?)");
  static const RE2 usual(R"(model(-\d+-of-\d+)?\.safetensors(\.index\.json)?)");
  std::set<std::string> safe_folders;
  for (const std::string& path : paths) {
    if (path.ends_with(".safetensors")) safe_folders.insert(folder_of(path));
  }
  const auto any = [&](const RE2& form) {
    return std::ranges::any_of(paths, [&](const std::string& it) { return RE2::FullMatch(it, form); });
  };
  const bool native = safe_folders.contains("") || any(pickled);
  const bool both = any(mistral) && any(usual);
  std::erase_if(paths, [&](const std::string& it) {
    return (native && (RE2::FullMatch(it, export_folder) || RE2::FullMatch(base_of(it), foreign))) ||
           (safe_folders.contains(folder_of(it)) && RE2::FullMatch(base_of(it), pickled)) ||
           (both && RE2::FullMatch(it, model.consolidated() ? usual : mistral));
  });
}

}  // namespace

bool is_weights(const std::string& path) {
  static const RE2 weights(R"((?i)\.(safetensors|gguf|bin|pt|pth|ckpt|onnx|onnx_data|h5|msgpack|npz|engine|nemo)$)");
  return RE2::PartialMatch(path, weights);
}

bool is_main_weights(const std::string& path) {
  static const RE2 main(R"(\.(safetensors|gguf|onnx|engine|nemo)$|model|consolidated|weights)");
  return is_weights(path) && RE2::PartialMatch(base_of(path), main);
}

bool is_dispensable(const std::string& path) {
  static const RE2 form(R"(\.git\w+|(licen[cs]e|notice|readme)(\.txt)?|.*\.(md|pdf|png|jpe?g|gif|svg|webp|mp4))");
  return RE2::FullMatch(base_of(path), form);
}

bool is_editable(const std::string& path, uint64_t size) {
  constexpr uint64_t kMaxEditableBytes = uint64_t{64} << 20U;
  return size > 0 && size <= kMaxEditableBytes && !is_weights(path);
}

GgufChoice choose_gguf(Strings paths, const v1::Model& model) {
  std::ranges::sort(paths);
  Strings files;
  Strings projectors;
  Strings drafts;
  for (const std::string& path : paths) {
    if (base_of(path).ends_with(".gguf") && !contains(base_of(path), "imatrix."))
      (contains(base_of(path), "mmproj") ? projectors : is_draft(path) ? drafts : files).push_back(path);
  }
  // A repository that is named as the draft may hold nothing else.
  if (!model.served() && files.empty()) files = drafts;
  std::erase_if(drafts,
                [&](const std::string& it) { return model.draft().empty() || !contains(lower(it), model.draft()); });
  return {pick_or_prefer(files, model.quantization(), {"Q4_K_M", "gguf"}),
          pick_or_prefer(projectors, model.projector(), {"F16", "BF16", "F32", "gguf"}),
          pick_or_prefer(drafts, "", {model.quantization().empty() ? "Q4_K_M" : model.quantization(), "Q8_0", "gguf"})};
}

Strings parts_of(const std::string& path) {
  static const RE2 numbered(R"((.*-)\d{5}(-of-(0[01]\d{3})\.(?:gguf|safetensors|bin)))");
  std::string before;
  std::string after;
  std::string count;
  if (!RE2::FullMatch(path, numbered, &before, &after, &count) || to_integer(count) == 0) return {path};
  Strings parts;
  for (int64_t number = 1; number <= to_integer(count); ++number)
    parts.push_back(fmt::format("{}{:05}{}", before, number, after));
  return parts;
}

Result<Files> select_files(const v1::Manifest& manifest, const v1::Model& model) {
  Strings paths;
  for (const v1::File& file : manifest.files()) {
    if ((model.allow_patterns().empty() || matches(model.allow_patterns(), file.path())) &&
        !matches(model.ignore_patterns(), file.path()))
      paths.push_back(file.path());
  }
  const auto any = [&](const char* ending) {
    return std::ranges::any_of(paths, [&](const std::string& it) { return it.ends_with(ending); });
  };
  if (model.allow_patterns().empty()) {
    if (!model.quantization().empty() || (any(".gguf") && (model.gguf() || !any(".safetensors")))) {
      TRY(keep_one_quantization(paths, model));
    } else {
      drop_other_formats(paths, model);
    }
  }
  if (paths.empty()) return fail(model.repository() + " has no file that is wanted", "check its name and the patterns");
  const std::set<std::string> kept(paths.begin(), paths.end());
  Files files;
  std::ranges::copy_if(manifest.files(), std::back_inserter(files),
                       [&](const v1::File& it) { return kept.contains(it.path()); });
  return files;
}

bool looks_complete(const v1::Manifest& manifest) {
  std::set<std::string> paths;
  for (const v1::File& file : manifest.files()) paths.insert(file.path());
  const auto has_its_parts = [&](const std::string& path) {
    return std::ranges::all_of(parts_of(path), [&](const std::string& it) { return paths.contains(it); });
  };
  return std::ranges::any_of(paths, is_main_weights) && std::ranges::all_of(paths, has_its_parts);
}

bool lacks_config(const v1::Manifest& manifest) {
  static const RE2 config(R"((adapter_)?config\.json|params\.json|.*\.gguf)");
  return manifest.inferred() && std::ranges::any_of(manifest.files(), is_main_weights, &v1::File::path) &&
         std::ranges::none_of(manifest.files(),
                              [](const v1::File& it) { return RE2::FullMatch(base_of(it.path()), config); });
}

bool is_enough(const v1::Manifest& manifest, const v1::Model& model) {
  const Files files = select_files(manifest, model).value_or(Files());
  const bool by_pattern = !model.allow_patterns().empty() || !model.ignore_patterns().empty();
  return std::ranges::all_of(files, [](const v1::File& it) { return !it.hash().empty() || it.loose(); }) &&
         std::ranges::any_of(files, [&](const v1::File& it) { return by_pattern || is_main_weights(it.path()); });
}

}  // namespace sparkd::core
