#include "cli/sources/remote.h"

#include <re2/re2.h>

#include "cli/output/terminal.h"
#include "core/recipe/yaml.h"
#include "platform/crypto.h"
#include "platform/http_client.h"
#include "platform/process.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

using namespace std::chrono_literals;

Result<std::string> get(std::string url) {
  static const RE2 page(R"(^https://github\.com/([^/]+/[^/]+)/blob/)");
  RE2::Replace(&url, page, R"(https://raw.githubusercontent.com/\1/)");
  std::string text;
  platform::HttpRequest request{.url = url, .timeout = 30s, .remote = true};
  request.on_data = [&](std::string_view data) { return text.append(data).size() <= core::kMaxYamlBytes; };
  const Result<platform::HttpReply> reply = platform::http(request);
  if (!reply)
    return unavailable("cannot fetch the recipe: " + reply.error().cause, "check the address and the network");
  if (reply->status >= 500) return unavailable(fmt::format("the server answers {}", reply->status), "try again later");
  if (!reply->ok())
    return bad_input(fmt::format("the server answers {}", reply->status),
                     "check the address; it must lead to the YAML file itself");
  return text;
}

Result<platform::CapturedOutput> run_git(const core::Strings& arguments) {
  // A repository that nobody has vouched for must not get one of the user's own as its submodule.
  const std::string protocols = core::has(arguments, "submodule") ? "git:http:https:ssh" : "file:git:http:https:ssh";
  core::Strings words{
      "GIT_TERMINAL_PROMPT=0", "GIT_ALLOW_PROTOCOL=" + protocols, "git", "-c", "http.lowSpeedLimit=1", "-c",
      "http.lowSpeedTime=30"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return platform::run_captured(words);
}

}  // namespace

std::string without_credentials(std::string url) {
  static const RE2 credentials("(://)[^/@]*@|[?#].*");
  RE2::GlobalReplace(&url, credentials, R"(\1)");
  return url;
}

Result<std::string> download_recipe(const std::string& url) {
  const Path copy = platform::user_cache_root() / "recipes" / platform::sha256_hex(url);
  Result<std::string> text = at(without_credentials(url), get(url));
  if (text) {
    // The copy is a convenience, so a failure to keep it is ignored.
    (void)platform::make_folder(copy.parent_path()).and_then([&] { return platform::write_file_durably(copy, *text); });
    return text;
  }
  if (text.error().kind != Error::Kind::kUnavailable || !platform::exists(copy)) return text;
  warn(one_line(text.error()) + "; using the copy from last time");
  return platform::read_file(copy);
}

Result<> git_clone(const std::string& url, const Path& folder) {
  TRY(platform::make_folder(folder.parent_path()));
  const auto clone = [&](const char* depth) { return run_git({"clone", "--quiet", depth, "--", url, folder}); };
  platform::CapturedOutput git = TRY(clone("--depth=1"));
  if (git.status != 0 && core::contains(git.output, "shallow")) git = TRY(clone("--single-branch"));
  if (git.status == 0) return {};
  Failure failure =
      fail("git cannot clone the repository",
           git.status == platform::kNotFound ? "install git"
                                             : "check the address, and that `git clone` works for it with no questions",
           without_credentials(url));
  failure.value().output = core::split(core::replace_all(core::trim(git.output), url, without_credentials(url)), '\n');
  return failure;
}

Result<> git_check_out(const Path& folder, const std::string& ref) {
  const auto git = [&](core::Strings words, const std::string& cause, const char* remedy) -> Result<> {
    words.insert(words.begin(), {"-C", folder});
    const platform::CapturedOutput done = TRY(run_git(words));
    if (done.status == 0) return {};
    Failure failure = bad_input(cause, remedy);
    failure.value().output = {without_credentials(core::split(core::trim(done.output), '\n').back())};
    return failure;
  };
  if (!ref.empty()) {
    const std::string cause = fmt::format("git cannot fetch `{}`", ref);
    TRY(git({"fetch", "--quiet", "--depth=1", "--", "origin", ref}, cause, "name a branch, a tag or a whole commit"));
    TRY(git({"checkout", "--quiet", "FETCH_HEAD"}, cause, "try `git checkout` in a clone"));
  }
  return git({"submodule", "--quiet", "update", "--init", "--recursive"}, "git cannot fetch the submodules",
             "clone the repository yourself, and build that folder");
}

std::string git_commit(const Path& folder) {
  if (!platform::exists(folder / ".git")) return "";
  const Result<platform::CapturedOutput> git =
      run_git({"-C", folder, "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"});
  return git && git->status == 0 ? std::string(core::trim(git->output)) : "";
}

}  // namespace sparkd::cli
