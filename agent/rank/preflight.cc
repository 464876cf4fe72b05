#include "agent/rank/preflight.h"

#include <re2/re2.h>

#include "agent/assets/cached_model.h"
#include "core/model/mounts.h"
#include "core/shell/scan.h"
#include "platform/ownership.h"

namespace sparkd::agent {
namespace {

// Docker may see what the agent's user cannot, so only a sure absence counts.
bool is_absent(const Path& path) {
  std::error_code hidden;
  return std::filesystem::symlink_status(path, hidden).type() == std::filesystem::file_type::not_found;
}

Result<> check_folders(const v1::RankSpec& spec, const Owner& owner,
                       const std::function<void(const std::string&)>& warn) {
  for (const std::string& path : spec.required_paths()) {
    if (is_absent(owner.on_node(path)))
      return fail(fmt::format("the model {} does not exist on any node", path), "correct the path");
  }
  for (const v1::Mount& mount : spec.sandbox().mounts()) {
    if (core::is_volume(mount) || !is_absent(owner.on_node(mount.source()))) continue;
    if (mount.target() != core::kRuntimeCache)
      warn(fmt::format("{} did not exist, so an empty folder is mounted at {}", mount.source(), mount.target()));
    TRY(platform::make_owned_folder(owner.on_node(mount.source())));
  }
  return {};
}

std::vector<v1::Variable> variables_for(const v1::Model& model, const std::optional<CachedModel>& cached,
                                        const Path& cache) {
  std::vector<v1::Variable> variables;
  const auto add = [&](const char* name, const std::string& value) {
    variables.emplace_back().set_name(name);
    variables.back().set_value(value);
  };
  const CachedModel found = cached.value_or(CachedModel());
  const auto inside = [&](const Path& path) { return path.empty() ? "" : (cache / path).native(); };
  add("SPARKD_MODEL_COMMIT", found.commit);
  add("SPARKD_MODEL_PATH", cached ? inside(found.snapshot) : model.repository());
  add("SPARKD_MODEL_FILE", inside(found.file));
  add("SPARKD_MODEL_PROJECTOR", inside(found.projector));
  add("SPARKD_MODEL_DRAFT", inside(found.draft));
  return variables;
}

}  // namespace

Result<> check_mounts(const v1::RankSpec& spec, const Owner& owner) {
  for (const v1::Mount& mount : spec.sandbox().mounts()) {
    const auto inside = [&](const std::string& it) {
      return (it + "/").starts_with((Path(mount.source()) / "").native());
    };
    if (core::is_volume(mount) || !is_absent(owner.on_node(mount.source())) ||
        std::ranges::any_of(spec.required_paths(), inside))
      continue;
    if (const std::string home = core::home_in(mount); !home.empty() && is_absent(home) && !core::is_scratch(mount)) {
      return fail(fmt::format("{} is to be mounted, but the node has no home folder {}", mount.source(), home),
                  fmt::format("it may be the recipe's author's; mount your own with -v {}, or create it there",
                              core::shell_quote(core::from_own_home(mount))));
    }
    if (!mount.create()) {
      return fail(fmt::format("{} is to be mounted, but does not exist on the node", mount.source()),
                  "create it there, or correct the mount");
    }
  }
  return {};
}

Result<std::vector<v1::Variable>> check_assets(const v1::RankSpec& spec, const Owner& owner,
                                               const std::function<void(const std::string&)>& warn) {
  TRY(check_folders(spec, owner, warn));
  const Path cache = owner.model_cache_for(spec.sandbox());
  std::vector<v1::Variable> variables;
  for (const v1::Model& model : spec.models()) {
    const std::optional<CachedModel> cached = find_model(cache, model);
    if (model.served())
      variables =
          variables_for(model, cached, spec.sandbox().executor() == v1::LOCAL ? cache : Path(core::kModelCacheForAll));
    if (cached) continue;
    const std::string cause =
        fmt::format("the model {}{} is not in the node's cache, {}", model.repository(),
                    model.quantization().empty() ? "" : ":" + model.quantization(), cache.native());
    const std::string remedy = fmt::format("run `{}` there", download_command(model));
    if (model.required()) return fail(cause, remedy);
    if (!model.served() && model.unmanaged()) warn(fmt::format("{}; unless the engine fetches it, {}", cause, remedy));
  }
  return variables;
}

std::string served_commit(const v1::RankSpec& spec, const Owner& owner) {
  static const RE2 commit("[0-9a-f]{7,64}");
  const auto served = std::ranges::find_if(spec.models(), &v1::Model::served);
  if (served == spec.models().end()) return "";
  const std::string found = find_model(owner.model_cache_for(spec.sandbox()), *served).value_or(CachedModel()).commit;
  return RE2::FullMatch(found, commit) ? found : "";
}

}  // namespace sparkd::agent
