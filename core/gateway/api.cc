#include "core/gateway/api.h"

#include <array>

#include <re2/re2.h>

#include "core/report/json.h"
#include "core/text/text.h"
#include "core/text/url.h"

namespace sparkd::core {
namespace {

constexpr std::array<Operation, 11> kOperations{
    {{"/v1/chat/completions", "/chat/completions"},
     {"/v1/completions", "/completions"},
     {"/v1/embeddings", "/embeddings"},
     {"/v1/responses", "/responses", Dialect::kResponses},
     {"/v1/rerank", "/rerank"},
     {"/v2/rerank", "/rerank"},
     {"/rerank", "/rerank"},
     {"/v1/audio/transcriptions", "/audio/transcriptions"},
     {"/v1/audio/translations", "/audio/translations"},
     {"/v1/messages", "/messages", Dialect::kAnthropic},
     {"/v1/messages/count_tokens", "/messages/count_tokens", Dialect::kAnthropic}}};

const char* type_of(unsigned status, Dialect dialect) {
  const bool anthropic = dialect == Dialect::kAnthropic;
  if (status == 401) return "authentication_error";
  if (status == 429) return "rate_limit_error";
  if (anthropic && status == 404) return "not_found_error";
  if (anthropic && status == 413) return "request_too_large";
  if (anthropic && status == 503) return "overloaded_error";
  return status < 500 ? "invalid_request_error" : anthropic ? "api_error" : "server_error";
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

std::string error_event(const Refusal& refusal, Dialect dialect) {
  Json event = Json::parse(error_body(refusal, dialect));
  if (dialect == Dialect::kResponses)
    event.update({{"type", "error"}, {"code", refusal.code}, {"message", refusal.message}});
  return fmt::format("{}data: {}\n\n", dialect == Dialect::kOpenAi ? "" : "event: error\n", dump(event, -1));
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
