#include "cli/output/gateway_json.h"

#include "cli/output/json_parts.h"

namespace sparkd::cli {
namespace {

Json route_json(const v1::GatewayStatus::Model& it) {
  return {{"name", it.name()},
          {"kind", it.kind()},
          {"deployment", text_or_null(it.deployment())},
          {"state", it.state()},
          {"reason", it.reason()},
          {"in_flight", it.in_flight()},
          {"waiting", it.waiting()},
          {"context_tokens", or_null(it.context_tokens() > 0, it.context_tokens())},
          {"capabilities", list_of(it.capabilities())}};
}

Json alias_json(const v1::Alias& it) {
  const auto object = [](const std::string& text) { return text.empty() ? Json::object() : Json::parse(text); };
  return {{"name", it.name()},
          {"model", text_or_null(it.model())},
          {"url", text_or_null(it.url())},
          {"api_key_secret", text_or_null(it.api_key_secret())},
          {"defaults", object(it.defaults())},
          {"force", object(it.forced())}};
}

Json key_json(const v1::ApiKey& it) {
  return {{"name", it.name()},
          {"ends_with", it.hint()},
          {"created_unix_ms", it.created_unix_ms()},
          {"requests", it.requests()},
          {"priority", priority_name(it)},
          {"max_concurrent", or_null(it.max_concurrent() > 0, it.max_concurrent())},
          {"models", list_of(it.models())}};
}

Json with_tokens(Json json, const v1::TokenCounts& tokens) {
  json.update({{"prompt_tokens", tokens.prompt()},
               {"cached_tokens", or_null(tokens.has_cached(), tokens.cached())},
               {"completion_tokens", tokens.completion()}});
  return json;
}

Json usage_json(const v1::UsageRow& it) {
  return with_tokens({{"day", text_or_null(it.day())},
                      {"key", it.key()},
                      {"model", it.model()},
                      {"requests", it.requests()},
                      {"failed", it.failed()}},
                     it.tokens());
}

}  // namespace

std::string priority_name(const v1::ApiKey& key) {
  return core::lower(v1::ApiKey::Priority_Name(key.priority()));
}

std::optional<double> tokens_per_second(const v1::RequestEntry& request) {
  const bool streamed = request.has_first_token_seconds();
  const double seconds = request.seconds() - (streamed ? request.first_token_seconds() : request.queue_seconds());
  const double tokens = static_cast<double>(request.tokens().completion()) - (streamed ? 1 : 0);
  return tokens > 0 && seconds > 0 ? std::optional(tokens / seconds) : std::nullopt;
}

void print_json(const v1::GatewayStatus& status) {
  write({{"urls", list_of(status.urls())},
         {"trouble", status.error()},
         {"connections", status.connections()},
         {"models", list_of(status.models(), route_json)},
         {"aliases", list_of(status.aliases(), alias_json)},
         {"keys", list_of(status.keys(), key_json)}});
}

void print_json(const v1::ApiKey& key) {
  Json json = key_json(key);
  json["key"] = key.key();
  write(json);
}

void print_json(const v1::UsageRows& usage) {
  write({{"rows", list_of(usage.rows(), usage_json)}});
}

void print_json(const v1::RequestEntry& request) {
  const std::optional<double> speed = tokens_per_second(request);
  write(with_tokens({{"id", request.id()},
                     {"unix_ms", request.unix_ms()},
                     {"key", request.key()},
                     {"model", text_or_null(request.model())},
                     {"path", request.path()},
                     {"replica", text_or_null(request.replica())},
                     {"status", request.status()},
                     {"error", text_or_null(request.error())},
                     {"notes", list_of(request.notes())},
                     {"queue_seconds", or_null(request.has_queue_seconds(), request.queue_seconds())},
                     {"first_token_seconds", or_null(request.has_first_token_seconds(), request.first_token_seconds())},
                     {"seconds", request.seconds()},
                     {"tokens_per_second", or_null(speed.has_value(), speed.value_or(0))}},
                    request.tokens()),
        -1);
}

}  // namespace sparkd::cli
