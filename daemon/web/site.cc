#include "daemon/web/site.h"

#include "core/model/events.h"
#include "core/model/fault.h"
#include "daemon/metrics/metrics.h"
#include "daemon/web/access.h"
#include "daemon/web/commands.h"
#include "daemon/web/files.h"
#include "daemon/web/readings.h"
#include "platform/clock.h"
#include "platform/state_folders.h"

namespace sparkd::daemon {
namespace {

using platform::WebRequest;
using platform::WebResponse;

constexpr const char* kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

WebResponse json_reply(const core::Json& json, unsigned status = 200) {
  return {"application/json", core::dump(json, -1), status};
}

WebResponse refusal(unsigned status, const Error& error) {
  return json_reply(core::fault_json(core::to_fault(error)), status);
}

WebResponse refusal(unsigned status, const char* cause, const char* remedy) {
  return refusal(status, fail(cause, remedy).value());
}

WebResponse reply_of(const Result<core::Json>& json) {
  return json ? json_reply(*json) : refusal(json.error().kind == Error::Kind::kBadInput ? 400 : 500, json.error());
}

// The files hold no data, so anyone may have them.
std::optional<WebResponse> file_reply(const std::string& path) {
  static const std::map<std::string, std::string> types{
      {".html", "text/html"}, {".css", "text/css"}, {".js", "text/javascript"}, {".svg", "image/svg+xml"}};
  const std::optional<std::string_view> content = path.starts_with('/') ? console_file(path.substr(1)) : std::nullopt;
  if (!content) return std::nullopt;
  return WebResponse{types.at(Path(path).extension()) + "; charset=utf-8", std::string(*content)};
}

}  // namespace

WebResponse Site::answer(const WebRequest& request) {
  WebResponse reply = route(request);
  reply.headers.insert({{"Content-Security-Policy", kContentPolicy},
                        {"Cross-Origin-Resource-Policy", "same-origin"},
                        {"Referrer-Policy", "same-origin"}});
  if (reply.status == 401) reply.headers["WWW-Authenticate"] = "Bearer";
  return reply;
}

WebResponse Site::route(const WebRequest& request) {
  const bool changes = request.path == "/sign-in" || request.path == "/command";
  if (changes ? request.method != "POST" : request.method != "GET" && request.method != "HEAD")
    return refusal(405, "the path does not take this method", "POST to /sign-in and /command, and GET the rest");
  if (request.path == "/") {
    // The page asks for what it lacks.
    WebResponse page = file_reply("/index.html").value_or(WebResponse());
    page.status = may_read(request, token_) || is_own_page(request) ? 200 : 401;
    return page;
  }
  if (std::optional<WebResponse> file = file_reply(request.path)) return *std::move(file);

  std::optional<v1::ConsoleSession> session = sessions_.find(bearer_of(request), platform::unix_ms());
  if (session) {
    if (const Result<> safe = check_session_route(request, session->origin()); !safe) return refusal(403, safe.error());
  }
  if (request.path == "/sign-in") return sign_in(request);
  if (session && !session->signed_in()) session.reset();
  if (!changes) return read(request, session);
  if (!session)
    return refusal(401, "this needs a session, and the token only lets one look",
                   "open the link that `sparkd page` prints on the head");
  return run(request, *session);
}

bool Site::is_own_page(const WebRequest& request) {
  // A link may be opened from any site.
  const WebRequest visit{"/", request.host, "", request.from_loopback, request.over_tls};
  return check_session_route(visit, "") ||
         std::ranges::any_of(sessions_.list(platform::unix_ms()).sessions(), [&](const v1::ConsoleSession& it) {
           return check_session_route(visit, it.origin()).has_value();
         });
}

WebResponse Site::read(const WebRequest& request, const std::optional<v1::ConsoleSession>& session) {
  if (!session && !may_read(request, token_))
    return refusal(401, "this needs `Authorization: Bearer TOKEN`",
                   "on the head, `sparkd page --read-only --json` shows the token");
  if (request.path == "/status.json") {
    core::Json status = read_status(controller_, request.query);
    status["session"] = session ? core::Json{{"id", session->id()},
                                             {"user", session->user()},
                                             {"created_unix_ms", session->created_unix_ms()}}
                                : core::Json();
    return json_reply(status);
  }
  if (request.path == "/fabric.json") return json_reply(read_fabric(controller_));
  if (request.path == "/history.json") return reply_of(read_history(controller_, request.query));
  if (request.path != "/metrics")
    return refusal(404, "there is no such path", "use /, /status.json, /fabric.json, /history.json or /metrics");
  const v1::ConsoleSessionList all = sessions_.list(platform::unix_ms());
  return {kMetricsContentType,
          read_metrics(controller_, std::ranges::count_if(all.sessions(), &v1::ConsoleSession::signed_in))};
}

WebResponse Site::sign_in(const WebRequest& request) {
  const Result<ConsoleSessions::Issued> issued = sessions_.sign_in(bearer_of(request), request, platform::unix_ms());
  if (!issued) return refusal(issued.error().kind == Error::Kind::kBadInput ? 401 : 500, issued.error());
  controller_.control()
      .as(holder_of(issued->session))
      .record(core::EventType::kSession, "a browser has signed in from " + request.peer);
  return json_reply({{"secret", issued->secret}});
}

WebResponse Site::run(const WebRequest& request, const v1::ConsoleSession& session) {
  const Result<ConsoleCommand> command = parse_command(request.body);
  if (!command) return refusal(400, command.error());
  if (!free_commands_.try_acquire())
    return refusal(429, "the console runs 32 commands at once, which is the limit", "close some tabs, and try again");
  const std::shared_ptr<void> turn(nullptr, [this](void* /*nothing*/) { free_commands_.release(); });
  const platform::Spawn process = process_for(*command, session, sessions_.home_of(session),
                                              controller_.folder / platform::kSocketFile, platform::environment());
  // A proxy such as nginx would otherwise hold the stream back.
  WebResponse reply{"application/octet-stream", "", 200, {{"X-Accel-Buffering", "no"}}};
  reply.stream = [this, turn, process, input = command->input,
                  secret = bearer_of(request)](const platform::WebStream& stream) {
    relay_process(process, input, stream, [&] { return sessions_.find(secret, platform::unix_ms()).has_value(); });
  };
  return reply;
}

}  // namespace sparkd::daemon
