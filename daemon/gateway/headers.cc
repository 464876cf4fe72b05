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

void add_field(std::string& text, std::string_view name, std::string_view value) {
  text.append(name).append(": ").append(value).append("\r\n");
}

}  // namespace

std::string head_for_engine(const platform::HttpHead& request, const core::Operation& operation,
                            const core::Backend& backend, bool is_anonymous, size_t body_bytes) {
  const std::string_view query = std::string_view(request.target).substr(operation.path.size());
  std::string text;
  text.reserve(1024);
  text.append("POST ").append(backend.url.path).append(operation.engine_path).append(query).append(" HTTP/1.1\r\n");
  add_field(text, "host", std::string_view(backend.url.origin).substr(backend.url.origin.find("//") + 2));
  add_field(text, "content-length", std::to_string(body_bytes));
  std::string key = backend.api_key;
  if (is_anonymous && !key.empty() && !backend.attempt.empty())
    key = keys_in(request).empty() ? "" : keys_in(request).front();
  if (!key.empty() && key.find_first_of("\r\n") == std::string::npos) {
    add_field(text, "authorization", "Bearer " + key);
    if (operation.dialect == core::Dialect::kAnthropic) add_field(text, "x-api-key", key);
  }
  // curl labels every body as a form, so only a multipart type is believed.
  const std::string_view type = request.field("content-type");
  add_field(text, "content-type", core::lower(type.substr(0, 10)) == "multipart/" ? type : "application/json");
  for (const auto& [name, value] : request.fields) {
    if (name != "content-type" && !core::has(kHopByHopHeaders, name) && !core::has(kClientOnlyHeaders, name))
      add_field(text, name, value);
  }
  return text += "\r\n";
}

platform::HttpFields fields_for_client(const platform::HttpHead& reply) {
  platform::HttpFields fields = reply.fields;
  std::erase_if(fields, [](const auto& it) { return core::has(kHopByHopHeaders, it.first); });
  return fields;
}

}  // namespace sparkd::daemon
