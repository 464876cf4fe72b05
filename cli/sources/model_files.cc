#include "cli/sources/model_files.h"

#include <fstream>

#include "cli/output/terminal.h"
#include "core/assets/asset.h"
#include "core/assets/hub_requests.h"
#include "core/text/url.h"
#include "platform/crypto.h"
#include "platform/http_client.h"
#include "platform/process.h"
#include "platform/state_folders.h"
#include "platform/version.h"

namespace sparkd::cli {
namespace {

using namespace std::chrono_literals;
using platform::environment_variable;

Path hub_home() {
  return environment_variable("HF_HOME").value_or(environment_variable("HOME").value_or("") + "/.cache/huggingface");
}

// libcurl keeps the token from any other server that a redirect leads to.
Result<v1::HubReply> read_directly(const v1::HubRead& wanted) {
  std::string endpoint = environment_variable("HF_ENDPOINT").value_or("https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  const std::string host = core::parse_url(endpoint).value_or(core::Url{.host = "the Hub"}).host;
  const core::Strings token =
      core::words_of(environment_variable("HF_TOKEN").value_or(platform::read_attribute(hub_home() / "token")));
  platform::HttpRequest request{.url = endpoint + wanted.path(), .timeout = 60s, .remote = true};
  request.headers = core::headers_for_start(wanted.path(), wanted.most_bytes());
  request.headers.push_back(fmt::format("User-Agent: sparkd/{}", platform::version()));
  if (token.size() == 1) request.headers.push_back("Authorization: Bearer " + token.front());
  v1::HubReply result;
  request.on_data = [&](std::string_view data) {
    return result.mutable_body()->append(data).size() <= wanted.most_bytes();
  };
  const Result<platform::HttpReply> reply = platform::http(request);
  if (!reply)
    return unavailable(fmt::format("cannot reach {}: {}", host, reply.error().cause),
                       "check the internet, or set HTTPS_PROXY or HF_ENDPOINT");
  if (!reply->ok())
    return core::explain_refusal({reply->status, reply->header("x-error-code"), reply->header("x-error-message"),
                                  core::repository_in(wanted.path()), host,
                                  token.empty() ? "set HF_TOKEN, and run `sparkd secret set HF_TOKEN`" : ""});
  result.set_next_path(core::next_path(reply->header("link")));
  return result;
}

Result<std::string> read_start(const Path& file, uint64_t most_bytes) {
  std::error_code unknown;
  std::string bytes(std::min<uint64_t>(most_bytes, std::filesystem::file_size(file, unknown)), '\0');
  if (std::ifstream(file, std::ios::binary).read(bytes.data(), std::ssize(bytes))) return bytes;
  return bad_input("the file cannot be read", "check its permissions", file);
}

}  // namespace

core::ReadHub hub_reader(const std::optional<Client>& client, bool offline) {
  // After one request has got no answer, the others are not left to wait for theirs.
  auto outage = std::make_shared<std::optional<Error>>();
  if (offline) *outage = unavailable("the Hub is not asked when offline", "run it once with the Hub in reach").value();
  return [client, outage, answered = std::make_shared<bool>(false)](const v1::HubRead& wanted) -> Result<v1::HubReply> {
    const Path copy = platform::user_cache_root() / "hub" /
                      platform::sha256_hex(fmt::format("{} {}", wanted.path(), wanted.most_bytes()));
    Result<v1::HubReply> reply = *outage  ? Failure(**outage)
                                 : client ? client->call(&Api::ReadHub, wanted, 150s)
                                          : read_directly(wanted);
    if (reply) {
      *answered = true;
      // The copy is a convenience, so a failure to keep it is ignored.
      (void)platform::make_folder(copy.parent_path()).and_then([&] {
        return platform::write_file(copy, reply->SerializeAsString());
      });
    }
    if (reply || reply.error().kind != Error::Kind::kUnavailable) return reply;
    if (!*answered) *outage = reply.error();
    v1::HubReply last;
    const Result<std::string> kept = platform::read_file(copy, 2 * core::kMaxMetadataBytes);
    return kept && last.ParseFromString(*kept) ? last : reply;
  };
}

Result<core::ModelFiles> open_folder(const Path& folder) {
  core::ModelFiles files{folder};
  std::error_code code;
  for (std::filesystem::recursive_directory_iterator it(folder, code), end; !code && it != end; it.increment(code)) {
    // GGUF files lie at most one folder down.
    if (it.depth() > 0 || it->path().filename().native().starts_with('.')) it.disable_recursion_pending();
    std::error_code broken;
    if (!it->is_regular_file(broken)) continue;
    if (static_cast<size_t>(files.manifest.files_size()) == core::kMaxFiles)
      return bad_input(fmt::format("the folder has more than the limit of {} files", core::kMaxFiles),
                       "name the model's own folder", folder);
    v1::File& file = *files.manifest.add_files();
    file.set_path(it->path().lexically_relative(folder));
    file.set_size(it->file_size(broken));
  }
  if (code) return bad_input("the folder cannot be read: " + code.message(), "check its permissions", folder);
  files.read = [folder](const std::string& path, uint64_t most_bytes) { return read_start(folder / path, most_bytes); };
  return files;
}

std::optional<core::ModelFiles> open_cached(const v1::Model& model) {
  const Path repository = hub_home() / "hub" / core::cache_folder_of(model.repository());
  const std::string revision = model.revision().empty() ? "main" : model.revision();
  const std::string commit =
      core::is_commit(revision) ? revision : platform::read_attribute(repository / "refs" / revision);
  if (!core::is_commit(commit)) return std::nullopt;
  Result<core::ModelFiles> files = open_folder(repository / "snapshots" / commit);
  if (!files || !core::looks_complete(files->manifest)) return std::nullopt;
  files->name = model.repository();
  return *files;
}

}  // namespace sparkd::cli
