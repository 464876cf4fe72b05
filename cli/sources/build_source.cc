#include "cli/sources/build_source.h"

#include <fnmatch.h>
#include <re2/re2.h>

#include "cli/output/plan_text.h"
#include "cli/output/terminal.h"
#include "cli/sources/mods.h"
#include "cli/sources/registry_store.h"
#include "cli/sources/remote.h"
#include "cli/sources/trust.h"
#include "core/plan/build.h"
#include "platform/archive.h"
#include "platform/crypto.h"
#include "platform/process.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

bool is_git_url(const std::string& text) {
  static const RE2 url(R"(((https?|ssh|git|file)://|[\w.-]+@[\w.-]+:).*|[^#]*\.git/?(#.*)?)");
  static const RE2 recipe(R"(.*\.ya?ml([?#].*)?)");
  return RE2::FullMatch(text, url) && !RE2::FullMatch(text, recipe) && !platform::exists(Path(text) / "Dockerfile");
}

class BuildLoader {
 public:
  explicit BuildLoader(const BuildSpec& spec) : spec_(spec), image_(spec.image), file_(spec.dockerfile) {}
  BuildLoader(const BuildLoader&) = delete;
  BuildLoader& operator=(const BuildLoader&) = delete;
  ~BuildLoader() {
    if (!clone_.empty()) (void)platform::remove_tree(clone_);
  }

  Result<LoadedBuild> load(const LoadedBundle* recipe) {
    TRY(recipe != nullptr ? open_recipe(*recipe) : open_source());
    const bool by_script = file_.empty() && platform::exists(folder_ / core::kBuildScript);
    for (const char* flag : {"-t", "--tag", "-j", "--build-jobs"}) {
      if (core::has(spec_.words, flag))
        return bad_input(fmt::format("{} is sparkd's own flag", flag), "write it before --");
    }
    if (image_.empty()) return bad_input("the image has no name", "give it one with -t NAME");
    words_.insert(words_.end(), spec_.words.begin(), spec_.words.end());
    if (file_.empty()) file_ = by_script ? core::kBuildScript : "Dockerfile";
    if (!platform::exists(folder_ / file_))
      return bad_input(fmt::format("there is no {} here", file_.native()), "name the Dockerfile with -f", origin_);
    if (!is_inside(folder_ / file_, folder_))
      return bad_input("the Dockerfile is outside the folder", "give -f a path within it", file_);
    if (file_.is_absolute()) file_ = std::filesystem::proximate(file_, folder_);
    const std::string text = TRY(platform::read_file(folder_ / file_));
    if (by_script) words_ = TRY(core::script_arguments(words_));
    if (!untrusted_.empty() && !spec_.trust)
      TRY(confirm_source(untrusted_,
                         fmt::format("{} {}\n{}", file_.native(), core::join(words_, " "), indented(text))));

    note(fmt::format("Building {} with the {} of {}", image_, file_.native(), origin_));

    BundleSpec bare;
    bare.options.set_executor(v1::LOCAL);
    bare.options.set_script("bash");  // A bundle needs some command, though this one never runs.
    *built_.request.mutable_run() = TRY(load_bundle(bare, ModFiles::kPack)).request;
    new_image().set_name(image_);
    new_image().set_parallelism(spec_.parallelism.value_or(0));
    TRY(by_script ? add_script() : add_dockerfile(text));
    return std::move(built_);
  }

 private:
  v1::NewImage& new_image() { return *built_.request.mutable_job()->mutable_image(); }

  Result<> open_source() {
    const Path path = spec_.source;
    if (is_git_url(spec_.source)) return open_git(spec_.source);
    if (platform::is_folder(path)) return open_folder(path);
    if (platform::exists(path) && path.filename() == core::kBuildScript) return open_folder(path / "..");
    if (platform::exists(path) && core::contains(core::lower(path.filename().native()), "dockerfile")) {
      file_ = path.filename();
      return open_folder(path / "..");
    }
    if (const std::optional<std::string> hint = unknown_recipe_hint(spec_.source); hint && !is_url(spec_.source))
      return bad_input(fmt::format("`{}` is no folder, git URL or recipe{}", spec_.source, *hint),
                       "name a folder with a Dockerfile, or see `sparkd recipe list`");
    const LoadedBundle recipe = TRY(load_bundle({.recipe = spec_.source}, ModFiles::kCheck));
    untrusted_ = recipe.untrusted;
    return open_recipe(recipe);
  }

  Result<> open_folder(const Path& folder) {
    folder_ = std::filesystem::absolute(folder).lexically_normal();
    if (!folder_.has_filename()) folder_ = folder_.parent_path();
    key_ = origin_ = folder_;
    add_commit();
    return {};
  }

  void add_commit() {
    if (const std::string commit = git_commit(folder_); !commit.empty()) origin_ += " at " + commit;
  }

  // As with `docker build`, #REF or #REF:FOLDER may follow the URL.
  Result<> open_git(const std::string& reference) {
    const std::string url = reference.substr(0, reference.find('#'));
    const core::Strings parts = core::split(reference.substr(std::min(reference.size(), url.size() + 1)), ':');
    key_ = origin_ = without_credentials(url);
    const Registries registries = TRY(load_registries());
    // A ref can be anybody's pull request.
    if (std::ranges::none_of(registries, [&](const Registry& it) { return it.url == url && it.trusted; }) ||
        core::contains(parts[0], "pull/") || core::to_integer(parts[0]) || parts[0].size() >= 40)
      untrusted_.push_back(origin_);
    note("Cloning " + origin_);
    clone_ = platform::user_cache_root() / "sources" / platform::random_hex(8);
    TRY(git_clone(url, clone_));
    TRY(at(origin_, git_check_out(clone_, parts[0])));
    folder_ = clone_;
    add_commit();
    if (parts.size() < 2) return {};
    folder_ /= parts[1];
    origin_ += ", " + parts[1];
    if (is_inside(folder_, clone_)) return {};
    return bad_input("the repository has no such folder", "check what follows the colon", parts[1]);
  }

  // The script is that of the recipe's own repository, or else spark-vllm-docker's.
  Result<> open_recipe(const LoadedBundle& loaded) {
    const core::Resolved& resolved = loaded.resolved;
    if (resolved.build_arguments.empty() && spec_.words.empty())
      return bad_input("the recipe has no `build_args`, so it does not say how to build its image",
                       "`sparkd run` pulls it; or write the script's flags after --, such as `-- --vllm-ref main`",
                       spec_.source);
    if (!file_.empty()) return bad_input("-f is for a folder or a git URL", "leave it out");
    if (image_.empty()) image_ = resolved.launch.sandbox().image();
    words_ = resolved.build_arguments;
    const std::optional<Registry>& registry = loaded.recipe.registry;
    for (const Path& root : repository_roots(loaded.recipe)) {
      if (!platform::exists(root / core::kBuildScript) || !resolved.build_branch.empty()) continue;
      TRY(open_folder(root));
      if (!registry) return {};
      key_ = origin_ = without_credentials(registry->url);
      add_commit();
      if (!registry->trusted) untrusted_.push_back("the build script of " + registry->name);
      return {};
    }
    const Registries added = TRY(load_registries());
    const auto own = std::ranges::find(added, kScriptsRegistry, &Registry::name);
    TRY(open_git((own != added.end() ? *own : well_known_registry(kScriptsRegistry).value_or(Registry())).url + "#" +
                 resolved.build_branch));
    file_.clear();
    if (platform::exists(folder_ / core::kBuildScript)) return {};
    return fail(fmt::format("the repository has no {}", core::kBuildScript), "check `builder_config.branch`", origin_);
  }

  Result<> add_script() {
    if (!spec_.build_arguments.empty())
      return bad_input("--build-arg is for a Dockerfile",
                       "write the script's own flags after --, or pass -f Dockerfile");
    core::Strings shown{origin_};
    for (const std::string& word : words_) shown.push_back(without_credentials(word));
    new_image().set_origin(core::printable(core::join(shown, " ")));
    const core::Strings bases =
        core::read_dockerfile(platform::read_file(folder_ / "Dockerfile").value_or(""), {}).bases;
    new_image().mutable_bases()->Assign(bases.begin(), bases.end());
    built_.request.mutable_job()->set_command(
        core::script_build_command(image_, new_image().origin(), platform::sha256_hex(key_).substr(0, 16), words_));
    return add_files({".env"}, "");
  }

  // The values of --build-arg are not recorded, since they may be secrets.
  Result<> add_dockerfile(const std::string& text) {
    const core::Dockerfile dockerfile = core::read_dockerfile(text, spec_.build_arguments);
    core::Strings words{"--file", file_};
    for (const std::string& it : spec_.build_arguments) {
      if (!core::contains(it, "="))
        return bad_input(fmt::format("`{}` has no value", it), "write NAME=VALUE", "--build-arg");
      words.insert(words.end(), {"--build-arg", it});
    }
    words.insert(words.end(), words_.begin(), words_.end());
    new_image().set_origin(core::printable(origin_ + (file_ == "Dockerfile" ? "" : ", " + file_.native())));
    new_image().mutable_bases()->Assign(dockerfile.bases.begin(), dockerfile.bases.end());
    built_.request.mutable_job()->set_command(
        core::docker_build_command(image_, new_image().origin(), dockerfile, spec_.parallelism.has_value(), words));
    if (spec_.parallelism && dockerfile.parallelism.empty())
      warn("-j has no effect, since the Dockerfile has no ARG such as MAX_JOBS or BUILD_JOBS");
    const Path own_list = folder_ / (file_.native() + ".dockerignore");
    const Path list = platform::exists(own_list) ? own_list : folder_ / ".dockerignore";
    return add_files(core::surely_ignored(platform::read_file(list).value_or("")),
                     dockerfile.reads_git && platform::exists(folder_ / ".git") ? "the Dockerfile reads .git" : "");
  }

  // A build may still be running in an earlier clone, so those stay for a day.
  Result<> keep_clone() {
    const Path clones = clone_.parent_path();
    for (const std::string& name : platform::list_folder(clones)) {
      std::error_code gone;
      if (std::filesystem::last_write_time(clones / name, gone) <
          std::chrono::file_clock::now() - std::chrono::hours(24))
        TRY(platform::remove_tree(clones / name));
    }
    clone_.clear();
    return {};
  }

  // A source that cannot travel whole is built where it lies.
  Result<> add_files(const core::Strings& ignored, std::string reason_to_stay) {
    for (const std::string& word : words_) {
      const std::string path = word.substr(word.rfind('=') + 1);
      if (path.size() > 1 && path.starts_with('/') && platform::exists(path)) reason_to_stay = "it needs " + path;
    }
    const auto skips = [&](const std::string& path) {
      return !(file_.native() + "/").starts_with(path + "/") && !path.ends_with(".dockerignore") &&
             std::ranges::any_of(ignored, [&](const std::string& it) {
               return ::fnmatch(it.c_str(), path.c_str(), FNM_PATHNAME) == 0;
             });
    };
    Result<std::string> archive =
        reason_to_stay.empty() ? platform::read_tree(folder_, skips).and_then(platform::pack) : fail(reason_to_stay);
    if (archive) {
      v1::Blob& blob = *built_.request.mutable_run()->mutable_bundle()->add_copies();
      blob.set_name("source");
      blob.set_digest(platform::sha256_hex(*archive));
      built_.blobs[blob.digest()] = *std::move(archive);
      return {};
    }
    if (platform::environment_variable("SPARKD_HOST"))
      return bad_input(fmt::format("this source must be built where it lies, since {}", archive.error().cause),
                       "run the command on the head", origin_);
    if (!clone_.empty()) TRY(keep_clone());
    note(fmt::format("{} is built in place, on the head, since {}.", folder_.native(), archive.error().cause));
    new_image().set_folder(folder_);
    return {};
  }

  const BuildSpec& spec_;
  std::string image_;
  Path file_;  // The Dockerfile or the script, within the folder.
  Path folder_;
  Path clone_;  // A temporary one.
  std::string origin_;
  std::string key_;  // The origin, without what changes from one build to the next.
  core::Strings words_;
  core::Strings untrusted_;
  LoadedBuild built_;
};

}  // namespace

Result<LoadedBuild> load_build(const BuildSpec& spec, const LoadedBundle* recipe) {
  return BuildLoader(spec).load(recipe);
}

}  // namespace sparkd::cli
