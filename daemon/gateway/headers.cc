#include "daemon/gateway/headers.h"

#include <array>

#include "daemon/gateway/auth.h"

namespace sparkd::daemon {
namespace {

using namespace std::string_view_literals;

constexpr std::array kHopByHopHeaders{
    "connection"sv, "keep-alive"sv,       "content-length"sv,      "transfer-encoding"sv,  "te"sv,        "trailer"sv,
    "upgrade"sv,    "proxy-connection"sv, "proxy-authorization"sv, "proxy-authenticate"sv, "set-cookie"sv};
// Without accept-encoding, replies stay readable for the metrics.
constexpr std::array kClientOnlyHeaders{"host"sv,           "authorization"sv, "x-api-key"sv,       "api-key"sv,
                                        "cookie"sv,         "expect"sv,        "accept-encoding"sv, "origin"sv,
                                        "content-digest"sv, "content-md5"sv};

bool fits_in_a_header(const std::string& key) {
  constexpr size_t kMaxKeyBytes = 32 << 10;
  return !key.empty() && key.size() <= kMaxKeyBytes && key.find_first_of("\r\n") == std::string::npos;
}

}  // namespace

std::string head_for_engine(const platform::HttpHead& request, const core::Operation& operation, std::string_view path,
                            const core::Backend& backend, bool is_anonymous, size_t body_bytes) {
  platform::HttpHead head{.method = "POST", .target = backend.url.path, .keep_alive = true, .length = body_bytes};
  // The base URL stands for /v1, and a path outside it is beside that.
  if (path.starts_with("/v1/")) {
    path.remove_prefix(3);
  } else if (head.target.ends_with("/v1")) {
    head.target.resize(head.target.size() - 3);
  }
  head.target.append(path).append(request.target, operation.path.size());
  head.fields.emplace_back("host", backend.url.origin.substr(backend.url.origin.find("//") + 2));
  std::string key = backend.api_key;
  if (is_anonymous && !key.empty() && !backend.attempt.empty())
    key = keys_in(request).empty() ? "" : keys_in(request).front();
  if (fits_in_a_header(key)) {
    head.fields.emplace_back("authorization", "Bearer " + key);
    if (operation.dialect == core::Dialect::kAnthropic) head.fields.emplace_back("x-api-key", key);
  }
  // curl labels every body as a form, so only a multipart type is believed.
  const std::string_view type = request.field("content-type");
  head.fields.emplace_back("content-type", core::lower(type.substr(0, 10)) == "multipart/" ? type : "application/json");
  for (const auto& [name, value] : request.fields) {
    if (name != "content-type" && !core::has(kHopByHopHeaders, name) && !core::has(kClientOnlyHeaders, name))
      head.fields.emplace_back(name, value);
  }
  return platform::serialize_head(head);
}

platform::HttpFields fields_for_client(const platform::HttpHead& reply) {
  platform::HttpFields fields = reply.fields;
  std::erase_if(fields, [](const auto& it) {
    return core::has(kHopByHopHeaders, it.first) || it.first.starts_with("access-control-");
  });
  return fields;
}

core::Conversation conversation_of(const platform::HttpHead& request, core::RequestBody& body) {
  // Those of Codex, Claude Code, OpenCode and Open WebUI. A session may have several threads.
  constexpr std::array kNames{
      "thread_id"sv,    "thread-id"sv,          "session_id"sv,         "session-id"sv, "x-claude-code-session-id"sv,
      "x-session-id"sv, "x-session-affinity"sv, "x-openwebui-chat-id"sv};
  for (const std::string_view name : kNames) {
    if (const std::string_view id = request.field(name); !id.empty()) return core::Conversation::named(id);
  }
  return body.take_conversation();
}

}  // namespace sparkd::daemon
