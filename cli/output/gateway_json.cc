#include "cli/output/gateway_json.h"

#include "cli/output/json_parts.h"
#include "core/model/fault.h"
#include "core/report/json.h"

namespace sparkd::cli {
namespace {

using core::Json;
using core::list_of;

Json route_json(const v1::GatewayStatus::Model& it) {
  return {{"name", it.name()},      {"kind", it.kind()},     {"deployment", text_or_null(it.deployment())},
          {"state", it.state()},    {"reason", it.reason()}, {"in_flight", it.in_flight()},
          {"waiting", it.waiting()}};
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
          {"requests", it.requests()}};
}

}  // namespace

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

void print_json(const std::vector<ApplyItem>& differences, bool applied) {
  write({{"applied", applied}, {"items", list_of(differences, [](const ApplyItem& it) {
                                  return Json{
                                      {"kind", it.kind},
                                      {"name", it.name},
                                      {"action", it.action},
                                      {"changes", list_of(it.changes)},
                                      {"failure", it.failure ? core::fault_json(core::to_fault(*it.failure)) : Json()}};
                                })}});
}

}  // namespace sparkd::cli
