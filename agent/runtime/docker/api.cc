#include "agent/runtime/docker/api.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "agent/runtime/docker/json.h"
#include "core/text/text.h"
#include "platform/http_parser.h"
#include "platform/net.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kUnix = "unix://";
constexpr std::string_view kTcp = "tcp://";
constexpr int kOldestVersion = 40;     // Docker 19.03 is the first with device requests.
constexpr int kPreferredVersion = 44;  // Docker 29.0 accepts none older.

int minor_version(const std::string& version) {
  return version.starts_with("1.") ? static_cast<int>(core::to_integer(version.substr(2)).value_or(0)) : 0;
}

}  // namespace

Result<int> choose_api_version(const std::string& newest, const std::string& oldest) {
  if (minor_version(newest) < kOldestVersion) {
    return fail(fmt::format("Docker speaks API version `{}`, and sparkd needs 1.{} or later", newest, kOldestVersion),
                "upgrade Docker");
  }
  return std::min(std::max(kPreferredVersion, minor_version(oldest)), minor_version(newest));
}

Result<std::string> DockerApi::get(const std::string& path) {
  const platform::HttpReply reply = TRY(call("GET", path));
  if (!reply.ok())
    return fail(fmt::format("Docker cannot answer {}: {}", path, docker_message(reply)), "see Docker's own log");
  return reply.body;
}

std::string docker_message(const platform::HttpReply& reply) {
  const std::string message = text_at(parse_json(reply.body), "/message");
  return message.empty() ? fmt::format("HTTP {} {:.200}", reply.status, core::trim(reply.body)) : message;
}

DockerApi::DockerApi(std::string host) : host_(host.empty() ? "unix:///var/run/docker.sock" : std::move(host)) {}

Failure DockerApi::unreachable(const std::string& why) const {
  if (host_.starts_with(kUnix) && ::access(host_.substr(kUnix.size()).c_str(), W_OK) != 0 && errno == EACCES) {
    return unavailable(fmt::format("the agent may not use Docker at {}", host_),
                       "add its user to the `docker` group, or run the agent as root");
  }
  return unavailable(fmt::format("Docker does not answer at {} ({})", host_, why),
                     "start it with `sudo systemctl start docker`, or run without it by --executor local");
}

Result<platform::HttpReply> DockerApi::exchange(platform::HttpRequest request, const std::stop_token& stop) const {
  if (host_.starts_with(kUnix)) {
    request.unix_socket = host_.substr(kUnix.size());
    request.url = "http://docker" + request.url;
  } else if (host_.starts_with(kTcp)) {
    request.url = "http://" + host_.substr(kTcp.size()) + request.url;
  } else {
    return unavailable(fmt::format("sparkd cannot use DOCKER_HOST={}", host_),
                       "name this machine's engine, as unix://PATH");
  }
  Result<platform::HttpReply> reply = platform::http(request, stop);
  if (!reply) return unreachable(reply.error().cause);
  return reply;
}

Result<std::string> DockerApi::handshake() {
  const platform::HttpReply reply = TRY(exchange({.url = "/version", .timeout = 3s}, {}));
  if (!reply.ok()) return unreachable(docker_message(reply));
  const Json about = parse_json(reply.body);
  version_ = TRY(choose_api_version(text_at(about, "/ApiVersion"), text_at(about, "/MinAPIVersion")));
  outdated_ = false;
  return text_at(about, "/Version");
}

Result<platform::HttpReply> DockerApi::send(platform::HttpRequest request, const std::stop_token& stop) {
  if (outdated_) TRY(handshake());
  request.url = fmt::format("/v1.{}{}", version_.load(), request.url);
  Result<platform::HttpReply> reply = exchange(std::move(request), stop);
  if (!reply && !stop.stop_requested()) outdated_ = true;  // Docker may come back upgraded.
  return reply;
}

Result<platform::HttpReply> DockerApi::call(const std::string& method, const std::string& path,
                                            const std::string& json) {
  return send({.method = method, .url = path, .body = json, .timeout = method == "GET" ? 10s : 120s});
}

Result<platform::Fd> DockerApi::hijack(const std::string& path, const std::string& json) {
  TRY(handshake());
  platform::Fd socket = host_.starts_with(kUnix)
                            ? TRY(platform::connect_unix(host_.substr(kUnix.size())))
                            : TRY(platform::connect_tcp(TRY(platform::parse_endpoint(host_.substr(kTcp.size()))), 10s));
  const platform::HttpHead head{.method = "POST",
                                .target = fmt::format("/v1.{}{}", version_.load(), path),
                                .fields = {{"Host", "docker"},
                                           {"Connection", "Upgrade"},
                                           {"Upgrade", "tcp"},
                                           {"Content-Type", "application/json"}},
                                .keep_alive = true,
                                .length = json.size()};
  TRY(platform::write_all(socket.get(), platform::serialize_head(head) + json));
  // The reply is read byte by byte, since what follows its head is the command's output.
  platform::HttpParser parser(platform::HttpParser::Kind::kReply);
  for (std::string body; parser.step(body) == platform::HttpParser::Step::kMore;) {
    char byte = 0;
    if (platform::wait_readable(socket.get(), {}, 30s) != platform::Wake::kReadable ||
        ::read(socket.get(), &byte, 1) != 1)
      return unreachable("it closed the connection");
    parser.feed({&byte, 1});
  }
  if (const unsigned status = parser.head().status; status != 101 && status != 200)
    return fail(fmt::format("Docker cannot start the command: HTTP {}", status), "see `sparkd status`");
  ::fcntl(socket.get(), F_SETFL, O_NONBLOCK);
  return socket;
}

}  // namespace sparkd::agent
