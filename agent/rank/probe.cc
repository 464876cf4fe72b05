#include "agent/rank/probe.h"

#include <nlohmann/json.hpp>

#include "core/text.h"
#include "platform/http_client.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::json;

// The value at `pointer` in the reply. An error's cause says what the engine is doing instead.
Result<Json> ask(const v1::Probe& probe, const std::string& path, const std::string& body, const std::string& pointer,
                 const std::stop_token& stop) {
  constexpr size_t kShownOfAReply = 200;
  platform::HttpRequest request{body.empty() ? "GET" : "POST", probe.base_url() + path};
  request.json = body;
  request.timeout = body.empty() ? 10s : 1200s;  // A first request may compile kernels for minutes.
  if (!probe.bearer_token().empty() && probe.bearer_token().find_first_of("\r\n") == std::string::npos) {
    request.headers.push_back("Authorization: Bearer " + probe.bearer_token());
  }
  const Result<platform::HttpReply> reply = platform::http(request, stop);
  if (!reply) return unavailable("loading");
  if (reply->status == 401) {
    return fail(
        "the engine wants an API key that sparkd cannot see; give it as --api-key or VLLM_API_KEY in the recipe");
  }
  Json json = Json::parse(reply->body, nullptr, false);
  if (const Json::json_pointer place(pointer); reply->ok() && json.contains(place)) return std::move(json[place]);
  return fail(fmt::format("{} answers {}: {}", path, reply->status, core::trim(reply->body).substr(0, kShownOfAReply)));
}

Result<> try_probe(const v1::Probe& probe, const Activity& on_listening, const std::stop_token& stop) {
  const Json model = TRY(ask(probe, probe.models_path(), "", "/data/0/id", stop));
  on_listening("waiting for the first completion");
  std::optional<Error> first_error;
  for (const v1::Probe::Request& request : probe.requests()) {
    Json body = Json::parse(request.body(), nullptr, false);
    if (body.is_object()) body["model"] = model;
    const Result<Json> reply = ask(probe, request.path(), body.dump(), request.expect(), stop);
    if (reply) return {};
    if (!first_error) first_error = reply.error();
  }
  if (first_error) return Failure(*first_error);
  return {};
}

}  // namespace

bool await_probe(const v1::Probe& probe, const Activity& activity, const std::stop_token& stop) {
  const auto began = std::chrono::steady_clock::now();
  bool listening = false;
  const Activity on_listening = [&](const std::string& text) {
    if (!std::exchange(listening, true)) activity(text);
  };
  while (true) {
    const Result<> passed = try_probe(probe, on_listening, stop);
    if (passed || stop.stop_requested()) return passed.has_value();
    activity(passed.error().cause);
    // An engine offers no event for this. The pause adds at most a twentieth to the start.
    const auto waited = std::chrono::duration_cast<std::chrono::milliseconds>(std::chrono::steady_clock::now() - began);
    if (!platform::pause(stop, listening ? 500ms : std::clamp(waited / 20, 20ms, 500ms))) return false;
  }
}

}  // namespace sparkd::agent
