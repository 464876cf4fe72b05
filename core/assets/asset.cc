#include "core/assets/asset.h"

#include <cmath>

#include <re2/re2.h>

namespace sparkd::core {

std::optional<v1::Model> parse_repository(const std::string& text) {
  // The length is not in the pattern, which would then take a tenth of a command's time to compile.
  constexpr size_t kMaxPartLength = 120;
  static const RE2 pattern(R"((\w[\w.-]*(?:/\w[\w.-]*)?)(?::([\w.-]+))?)");
  v1::Model model;
  if (text.ends_with(".gguf") ||
      !RE2::FullMatch(text, pattern, model.mutable_repository(), model.mutable_quantization()))
    return std::nullopt;
  if (std::ranges::any_of(split(model.repository(), '/'), [](const auto& it) { return it.size() > kMaxPartLength; }))
    return std::nullopt;
  model.set_gguf(!model.quantization().empty() || contains(lower(text), "gguf"));
  return model;
}

Result<> check_revision(const std::string& revision) {
  static const RE2 pattern(R"((\w[\w./+-]*)?)");
  if (RE2::FullMatch(revision, pattern) && !contains(revision, "..")) return {};
  return bad_input(fmt::format("`{}` is not a model's revision", revision), "give a commit, a branch or a tag");
}

bool is_commit(const std::string& text) {
  constexpr size_t kDigits = 40;
  return text.size() == kDigits && is_hash(text);
}

bool is_hash(const std::string& text) {
  static const RE2 hash("[0-9a-f]{40}|[0-9a-f]{64}");
  return RE2::FullMatch(text, hash);
}

bool is_safe_path(const std::string& path) {
  constexpr size_t kMaxPathLength = 1024;
  const auto odd = [](const std::string& part) { return part.empty() || part == "." || part == ".."; };
  return path.size() <= kMaxPathLength && !contains(path, {"\0", 1}) && std::ranges::none_of(split(path, '/'), odd);
}

std::string folder_around(const std::string& path) {
  const size_t end = contains(path, "/models--") && contains(path, "/snapshots/") ? path.rfind("/snapshots/")
                     : path.ends_with(".gguf")                                    ? path.rfind('/')
                                                                                  : path.size();
  return path.substr(0, end > 1 ? end : path.size());
}

std::string cache_around(const std::string& path) {
  static const RE2 snapshot("^(.*/hub)/models--[^/]+/snapshots/", RE2::Latin1);
  std::string cache;
  RE2::PartialMatch(path, snapshot, &cache);
  return cache;
}

Strings cached_names_in(const std::string& text) {
  static const RE2 path(R"(/models--([\w.-]+)(?:/snapshots/(\w+))?)", RE2::Latin1);
  Strings names;
  re2::StringPiece rest(text);
  for (std::string folder, commit; RE2::FindAndConsume(&rest, path, &folder, &commit);)
    names.insert(names.end(), {replace_all(folder, "--", "/"), commit});
  return names;
}

v1::FetchRequest fetch_request_of(const v1::RankSpec& spec, const std::string& id) {
  const v1::Sandbox& sandbox = spec.sandbox();
  v1::FetchRequest request;
  request.set_id(id);
  request.set_offline(spec.offline());
  request.set_for_rank(true);
  if (!sandbox.image().empty()) {
    v1::Asset::Image& image = *request.add_assets()->mutable_image();
    image.set_name(sandbox.image());
    image.set_source(sandbox.image_source());
    image.set_advice(sandbox.image_advice());
    if (spec.has_pinned_image()) *image.mutable_pin() = spec.pinned_image();
    if (spec.shares_kernels()) *request.mutable_kernel_caches() = spec.caches();
  }
  for (const std::string& base : spec.new_image().bases()) {
    v1::Asset::Image& image = *request.add_assets()->mutable_image();
    image.set_name(base);
    image.set_optional(true);
  }
  for (const std::string& path : spec.required_paths()) request.add_assets()->set_folder(path);
  for (const v1::Model& model : spec.models()) {
    if (model.unmanaged()) continue;
    v1::Asset& asset = *request.add_assets();
    *asset.mutable_model() = model;
    asset.set_cache(sandbox.model_cache());
  }
  return request;
}

std::string name_of(const v1::Asset& asset) {
  return asset.has_model() ? asset.model().repository() : asset.has_image() ? asset.image().name() : asset.folder();
}

std::string size_text(double bytes) {
  for (const auto& [unit, size] : {std::pair("TB", 1e12), {"GB", 1e9}, {"MB", 1e6}, {"kB", 1e3}}) {
    if (bytes >= size) return fmt::format("{:.{}f} {}", bytes / size, bytes < 100 * size ? 1 : 0, unit);
  }
  return fmt::format("{:.0f} B", bytes);
}

std::string figures_of(const v1::Transfer& transfer) {
  const auto done = static_cast<double>(transfer.done_bytes());
  const auto total = static_cast<double>(transfer.total_bytes());
  if (done == 0 && total == 0) return "";
  std::string text = size_text(done) + (total >= done ? " of " + size_text(total) : "");
  if (transfer.bytes_per_second() < 1) return text;
  text += fmt::format(", {}/s", size_text(transfer.bytes_per_second()));
  const double seconds = std::ceil((total - done) / transfer.bytes_per_second());
  if (seconds <= 0) return text;
  return text + (seconds < 100    ? fmt::format(", {:.0f} s left", seconds)
                 : seconds < 6000 ? fmt::format(", {:.0f} min left", seconds / 60)
                                  : fmt::format(", {:.1f} h left", seconds / 3600));
}

std::string describe(const v1::Transfer& transfer) {
  const std::string figures = figures_of(transfer);
  return figures.empty() ? transfer.doing() : transfer.doing() + ": " + figures;
}

Result<uint64_t> parse_rate(const std::string& text) {
  static const RE2 form(R"((?i)(\d{1,6}(?:\.\d+)?) ?([mg])(?:b(?:/s)?)?)");
  double number = 0;
  std::string unit;
  if (text == "none") return 0;
  if (RE2::FullMatch(text, form, &number, &unit)) number *= lower(unit) == "g" ? 1e9 : 1e6;
  if (number < 1e6 || unit.empty())
    return bad_input(fmt::format("`{}` is not a rate of 1 MB a second or more", text),
                     "write it like 500MB, 2GB or none");
  return static_cast<uint64_t>(number);
}

}  // namespace sparkd::core
