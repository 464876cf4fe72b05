#include "core/gateway/api.h"

#include <array>
#include <utility>

#include <re2/re2.h>

#include "core/report/json.h"
#include "core/text/text.h"
#include "core/text/url.h"

namespace sparkd::core {
namespace {

constexpr auto kOperations =
    std::to_array<Operation>({{"/v1/chat/completions", Dialect::kOpenAi, "max_tokens"},
                              {"/v1/completions", Dialect::kOpenAi, "max_tokens", "/tokenize"},
                              {"/v1/responses", Dialect::kResponses, "max_output_tokens"},
                              {"/v1/responses/compact", Dialect::kResponses},
                              {"/v1/messages", Dialect::kAnthropic, "max_tokens", "/v1/messages/count_tokens"},
                              {"/v1/messages/count_tokens", Dialect::kAnthropic},
                              {"/v1/embeddings"},
                              {"/v1/rerank"},
                              {.path = "/v2/rerank", .engine_path = "/v1/rerank"},
                              {.path = "/rerank", .engine_path = "/v1/rerank"},
                              {"/v1/score"},
                              {.path = "/score", .engine_path = "/v1/score"},
                              {"/v1/audio/transcriptions"},
                              {"/v1/audio/translations"},
                              {.path = "/v1/audio/speech", .streams_events = false},
                              {"/v1/images/generations"},
                              {"/v1/images/edits"},
                              {"/tokenize"},
                              {"/detokenize"}});

const char* type_of(unsigned status, Dialect dialect) {
  const bool anthropic = dialect == Dialect::kAnthropic;
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 429) return "rate_limit_error";
  if (anthropic && status == 404) return "not_found_error";
  if (anthropic && status == 413) return "request_too_large";
  if (anthropic && status == 503) return "overloaded_error";
  return status < 500 ? "invalid_request_error" : anthropic ? "api_error" : "server_error";
}

std::string event_text(const Json& event) {
  return fmt::format("event: {}\ndata: {}\n\n", event["type"].get<std::string>(), dump(event, -1));
}

std::string response_event(const char* type, const std::string& id, const Json& error = {}) {
  const Json response{{"id", id.empty() ? "resp_waiting" : id},
                      {"object", "response"},
                      {"created_at", 0},
                      {"model", ""},
                      {"status", error.is_null() ? "in_progress" : "failed"},
                      {"output", Json::array()},
                      {"error", error}};
  return event_text({{"type", type}, {"sequence_number", 0}, {"response", response}});
}

}  // namespace

const Operation* find_operation(std::string_view path) {
  const auto* found = std::ranges::find(kOperations, path, &Operation::path);
  return found != kOperations.end() ? found : nullptr;
}

std::optional<std::string> model_in_path(std::string_view path) {
  constexpr std::string_view kList = "/v1/models/";
  if (path == kList.substr(0, kList.size() - 1)) return "";
  if (!path.starts_with(kList)) return std::nullopt;
  return url_unescape(path.substr(kList.size()));
}

bool names_loopback(std::string_view host) {
  static const RE2 own_name(R"((?i)(?:localhost|127\.\d+\.\d+\.\d+|0\.0\.0\.0|\[::1\]|)(?::\d+)?)");
  return RE2::FullMatch(re2::StringPiece(host.data(), host.size()), own_name);
}

Refusal refusal_of(unsigned status, std::string code, const Error& error, unsigned retry_after_s) {
  return {status, std::move(code), one_line(error) + (error.remedy.empty() ? "" : "; " + error.remedy), retry_after_s};
}

std::string error_body(const Refusal& refusal, Dialect dialect) {
  Json error{{"type", type_of(refusal.status, dialect)}, {"message", refusal.message}, {"code", refusal.code}};
  if (dialect == Dialect::kAnthropic) return dump({{"type", "error"}, {"error", error}}, -1);
  error["param"] = nullptr;
  return dump({{"error", error}}, -1);
}

// OpenAI's library refuses a stream that opens with any other event.
std::string OwnEvents::begin_response(const std::string& response_id) {
  return std::exchange(has_begun_, true) || !response_id.empty() ? "" : response_event("response.created", "");
}

// Codex counts only events as signs of life. Claude Code counts pings, for as long as its settings allow.
std::string OwnEvents::keep_alive(std::string_view reason, const std::string& response_id) {
  std::string text = fmt::format(": {}\n\n", replace_all(printable(reason), "\n", " "));
  if (dialect_ == Dialect::kAnthropic) text += event_text({{"type", "ping"}});
  if (dialect_ == Dialect::kResponses)
    text += begin_response(response_id) + response_event("response.in_progress", response_id);
  return text;
}

// In a Responses stream, OpenAI's library raises the first of the two errors, and Codex reads only the second.
std::string OwnEvents::error(const Refusal& refusal, const std::string& response_id) {
  const std::string body = error_body(refusal, dialect_);
  if (dialect_ == Dialect::kOpenAi) return fmt::format("data: {}\n\n", body);
  Json event = Json::parse(body);
  if (dialect_ == Dialect::kAnthropic) return event_text(event);
  const Json error{{"code", refusal.code}, {"message", refusal.message}};
  event["type"] = "error";
  event.update(error);
  return begin_response(response_id) + event_text(event) + response_event("response.failed", response_id, error);
}

std::string message_in(std::string_view body) {
  constexpr size_t kMaxLength = 2000;
  const Json parsed = Json::parse(body.substr(0, 4 * kMaxLength), nullptr, false);
  for (const char* place : {"/error/message", "/message", "/error", "/detail"}) {
    const Json::json_pointer pointer(place);
    if (parsed.contains(pointer) && parsed[pointer].is_string()) return parsed[pointer].get<std::string>();
  }
  return std::string(trim(body.substr(0, kMaxLength)));
}

}  // namespace sparkd::core
