#include "agent/assets/hub_client.h"

#include <set>

#include "core/assets/hub_requests.h"
#include "core/assets/listing.h"
#include "core/assets/ranges.h"
#include "core/text/url.h"
#include "platform/clock.h"
#include "platform/confined_dir.h"
#include "platform/process.h"
#include "platform/version.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;
using platform::environment_variable;

constexpr long kPartialContent = 206;

std::string escaped_path(const std::string& path) {
  core::Strings parts = core::split(path, '/');
  for (std::string& part : parts) part = platform::url_escape(part);
  return core::join(parts, "/");
}

// Returns the host and port, without any user or password.
std::string host_of(const std::string& url) {
  const std::string origin = core::origin_of(url);
  return origin.substr(origin.find_last_of("/@") + 1);
}

}  // namespace

bool hub_is_offline() {
  return core::has(core::Strings{"1", "on", "yes", "true"},
                   core::lower(environment_variable("HF_HUB_OFFLINE").value_or("")));
}

HubClient::HubClient(const v1::HubAccess& access, const Path& cache, std::string repository)
    : endpoint_(access.endpoint().empty() ? environment_variable("HF_ENDPOINT").value_or("https://huggingface.co")
                                          : access.endpoint()),
      repository_(std::move(repository)) {
  constexpr size_t kMaxTokenBytes = 4096;
  while (endpoint_.ends_with('/')) endpoint_.pop_back();
  core::Strings tokens{access.token()};
  if (!access.foreign() || access.endpoint().empty())
    tokens.insert(tokens.end(), {environment_variable("HF_TOKEN").value_or(""),
                                 environment_variable("HUGGING_FACE_HUB_TOKEN").value_or(""),
                                 platform::ConfinedDir(cache).read("token", kMaxTokenBytes)});
  for (const std::string& token : tokens) {
    const core::Strings words = core::words_of(token);
    if (token_.empty() && words.size() == 1 && core::printable(words[0]) == words[0]) token_ = words[0];
  }
}

Failure HubClient::error_for(const platform::HttpReply& reply, bool own) {
  if (reply.status == core::kTooManyRequests) {
    retry_s_ =
        std::max(1U, core::seconds_to_wait(reply.header("ratelimit"),
                                           reply.header("retry-after").empty() ? "10" : reply.header("retry-after")));
  }
  if (reply.status == 408 || reply.status / 100 == 5) retry_s_ = 1;
  return core::explain_refusal({reply.status, reply.header("x-error-code"), reply.header("x-error-message"),
                                repository_, own ? host_of(endpoint_) : "",
                                token_.empty() ? "run `sparkd secret set HF_TOKEN`" : ""});
}

// Redirects are followed here, so that the token goes to the Hub's own origin and no other.
Result<platform::HttpReply> HubClient::get(platform::HttpRequest request, const std::stop_token& stop,
                                           std::string* final_url) {
  constexpr int kMaxRedirects = 10;
  request.remote = true;
  request.follow = false;
  request.headers.insert(request.headers.end(),
                         {fmt::format("User-Agent: sparkd/{}", platform::version()), "Accept-Encoding: identity"});
  for (int count = 0; count < kMaxRedirects; ++count) {
    const std::string origin = core::origin_of(request.url);
    if (origin.empty() || (origin.starts_with("http:") && core::origin_of(endpoint_).starts_with("https:")))
      return fail("the Hub's address, or one that it gave, is not a safe URL", "check HF_ENDPOINT");
    const bool own = origin == core::origin_of(endpoint_);
    platform::HttpRequest one = request;
    if (own && !token_.empty()) one.headers.push_back("Authorization: Bearer " + token_);
    Result<platform::HttpReply> reply = platform::http(one, stop);
    if (!reply)
      return unavailable(fmt::format("cannot reach {}: {}", host_of(origin), reply.error().cause),
                         "check the node's internet, or set HTTPS_PROXY or HF_ENDPOINT in /etc/sparkd/agent.env");
    if (final_url != nullptr) *final_url = request.url;
    if (reply->ok() || reply->status == 416) return reply;
    if (reply->redirect.empty()) return error_for(*reply, own);
    request.url = reply->redirect;
  }
  return unavailable("the Hub's redirects do not end", "check HF_ENDPOINT, and any proxy");
}

Result<v1::Manifest> HubClient::list(const std::string& revision, const std::stop_token& stop) {
  const std::string base = fmt::format("{}/api/models/{}", endpoint_, repository_);
  const auto fetch = [&](const std::string& url) { return get({.url = url, .timeout = 60s}, stop); };
  v1::Manifest manifest;
  const platform::HttpReply about =
      TRY(fetch(base + "/revision/" + platform::url_escape(revision.empty() ? "main" : revision)));
  const std::string commit = TRY(core::read_commit(about.body));
  manifest.set_commit(commit);
  constexpr size_t kMaxPages = 2000;
  std::set<std::string> seen;
  for (std::string url = fmt::format("{}/tree/{}?recursive=true", base, commit); !url.empty();) {
    if (!seen.insert(url).second || seen.size() > kMaxPages)
      return fail("the Hub's list of files does not end", "check HF_ENDPOINT");
    const platform::HttpReply page = TRY(fetch(url));
    TRY(core::add_tree_page(page.body, manifest));
    url = core::next_page(page.header("link"));
    if (url.starts_with('/')) url.insert(0, core::origin_of(endpoint_));
  }
  return manifest;
}

Result<v1::HubReply> HubClient::read(const v1::HubRead& wanted, const std::stop_token& stop) {
  constexpr uint64_t kMaxBytes = 16 * platform::kMiB;
  if (!wanted.path().starts_with('/')) return bad_input("this is no path on the Hub", "begin it with a slash");
  const uint64_t most_bytes = std::clamp<uint64_t>(wanted.most_bytes(), 1, kMaxBytes);
  v1::HubReply result;
  platform::HttpRequest request{.url = endpoint_ + wanted.path(), .timeout = 60s};
  request.headers = core::headers_for_start(wanted.path(), most_bytes);
  request.on_data = [&](std::string_view data) { return result.mutable_body()->append(data).size() <= most_bytes; };
  const platform::HttpReply reply = TRY(get(request, stop));
  result.set_next_path(core::next_path(reply.header("link")));
  return result;
}

Result<> HubClient::read_range(const std::string& url, RangePool::Slot& slot, uint64_t offset,
                               const std::stop_token& stop) {
  platform::HttpRequest request{.url = url, .connection = &slot.connection};
  request.on_head = [](const platform::HttpReply& reply) { return reply.status == kPartialContent; };
  request.on_data = [&](std::string_view data) {
    const bool fits = slot.bytes.size() + data.size() <= slot.size;
    if (fits) slot.bytes.append(data);
    return fits;
  };
  while (slot.bytes.size() < slot.size) {
    const size_t before = slot.bytes.size();
    request.headers = {"Range: " + core::range_of(offset + before, slot.size - before)};
    const Result<platform::HttpReply> reply = get(request, stop);
    if (slot.bytes.size() == before) return reply ? unavailable("the range was refused") : Failure(reply.error());
  }
  return {};
}

// One small range goes first, which shows where the file is, and whether its server knows ranges. The others go
// straight there, since the Hub counts its own requests. Once that address has expired, or a range has failed, the same
// begins again, with fewer streams if the server seems to take only so many.
Result<> HubClient::download(const std::string& commit, const v1::File& file, RangePool& pool, VerifyingWriter& writer,
                             const std::stop_token& stop) {
  platform::HttpRequest request{
      .url = fmt::format("{}/{}/resolve/{}/{}", endpoint_, repository_, commit, escaped_path(file.path()))};
  Result<> written;
  // A server may ignore the range, and send all.
  request.on_head = [&](const platform::HttpReply& reply) {
    return (written = reply.status == kPartialContent ? Result<>() : writer.reset()).has_value();
  };
  request.on_data = [&](std::string_view data) { return (written = writer.write(data)).has_value(); };
  while (writer.size() < file.size()) {
    const size_t streams = pool.streams;
    const uint64_t before = writer.size();
    const bool divided = streams > 1 && core::is_worth_dividing(file.size() - before);
    const std::string range =
        divided ? core::range_of(before, core::kSmallestRange) : core::next_range(before, file.size());
    request.headers = range.empty() ? core::Strings() : core::Strings{"Range: " + range};
    std::string url;
    const platform::HttpReply reply = TRY(get(request, stop, &url));
    TRY(written);
    if (!reply.ok()) TRY(writer.reset());
    if (reply.status != kPartialContent || writer.size() <= before) break;
    if (!divided) continue;
    const auto began = platform::monotonic_time();
    const Result<> rest =
        append_ranges(pool, streams, std::bind_front(&HubClient::read_range, this, url), file.size(), writer, stop);
    if (!rest && rest.error().kind != Error::Kind::kUnavailable) return rest;
    if (rest) pool.streams = std::min(2 * streams, kMaxRangeStreams);
    if (!rest && platform::monotonic_time() - began < 30s) pool.streams = streams / 2;
    if (!rest) platform::pause(stop, 500ms);  // The server may still count the connections that were given up.
  }
  if (writer.size() < file.size()) return unavailable("the Hub has sent less than the file's size", "try again later");
  return {};
}

}  // namespace sparkd::agent
