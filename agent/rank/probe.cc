#include "agent/rank/probe.h"

#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>

#include "core/health/log_progress.h"
#include "core/health/tool_call.h"
#include "core/model/names.h"
#include "core/text/json_pointer.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Json = nlohmann::json;

using Form = std::vector<platform::FormField>;

// Builds a form of the members and a tenth of a second of silence: 1600 samples of 16 bits at 16 kHz.
Form audio_form(const Json& members) {
  using namespace std::string_literals;
  const std::string wave =
      "RIFF\xa4\x0c\0\0WAVEfmt \x10\0\0\0\1\0\1\0\x80\x3e\0\0\0\x7d\0\0\2\0\x10\0data\x80\x0c\0\0"s;
  Form form;
  for (const auto& [name, value] : members.items())
    form.push_back({name, value.is_string() ? value.get<std::string>() : value.dump()});
  form.push_back({"file", wave + std::string(3200, '\0'), "silence.wav", "audio/wav"});
  return form;
}

std::string body_of(const v1::Probe::Request& request, const Json& model) {
  Json body = Json::parse(request.body(), nullptr, false);
  if (!body.is_object()) return request.body();
  body["model"] = model;
  return body.dump(-1, ' ', false, Json::error_handler_t::replace);
}

class Prober {
 public:
  Prober(const v1::Probe& probe, Activity activity, std::stop_token stop)
      : probe_(probe), activity_(std::move(activity)), stop_(std::move(stop)) {}

  Result<> run() {
    const Clock::time_point began = Clock::now();
    while (true) {
      Result<> passed = try_once();
      if (passed || stop_.stop_requested()) return passed;
      const bool wants_key = passed.error().cause == kWantsKey;
      if (wants_key) since_ = Clock::now();
      if (limit() > 0s && Clock::now() - since_ >= limit()) return overdue(passed.error());
      activity_(loading_ ? "" : passed.error().cause);  // With no activity, the controller shows the phase in the log.
      // An engine offers no event for readiness. The pause adds at most a fiftieth to the start.
      const auto waited = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - began);
      platform::pause(stop_, wants_key ? 5s : stage_ == kInference ? 500ms : std::clamp(waited / 50, 20ms, 500ms));
    }
  }

  // Describes the model that has answered.
  v1::RankReport findings() {
    v1::RankReport found;
    found.mutable_model_names()->Assign(names_.begin(), names_.end());
    v1::ModelCard& card = *found.mutable_card();
    card.set_context_tokens(listed_context_);
    if (passed_last_ < probe_.requests_size() && !probe_.requests(passed_last_).capability().empty())
      card.add_capabilities(probe_.requests(passed_last_).capability());
    card.mutable_capabilities()->MergeFrom(probe_.capabilities());
    check_timeout_ = 5s;
    std::map<std::string, Json> replies;
    for (const v1::Probe::Request& fact : probe_.facts()) {
      if (!replies.contains(fact.path())) {
        const std::string body = body_of(fact, names_.empty() ? probe_.model() : names_.front());
        replies[fact.path()] = Json::parse(ask(fact.path(), body).value_or(platform::HttpReply()).body, nullptr, false);
      }
      const Json value = core::value_at(replies[fact.path()], fact.expect().c_str());
      if (fact.capability().empty()) {
        if (value.is_number_unsigned()) card.set_context_tokens(value.get<uint64_t>());
      } else if (value == true || core::has(value, fact.capability())) {
        card.add_capabilities(fact.capability());
      }
    }
    return found;
  }

  bool check(bool prompts, std::chrono::milliseconds timeout) {
    check_timeout_ = timeout;
    failed_ = false;
    return is_asleep() || (prompts ? try_once().has_value() : choose_model().has_value()) || !failed_;
  }

 private:
  enum Stage : unsigned char { kListening, kListing, kInference };

  void reach(Stage stage) {
    if (stage <= stage_) return;
    stage_ = stage;
    since_ = Clock::now();
    if (stage == kInference) activity_("waiting for the first completion");
  }

  std::chrono::seconds limit() const {
    const v1::Deadlines& deadlines = probe_.deadlines();
    return std::chrono::seconds(
        std::array{deadlines.listening_s(), deadlines.listing_s(), deadlines.inference_s()}.at(stage_));
  }

  Failure overdue(const Error& last) const {
    constexpr std::array kAwaited{"listen", "list its model", "answer a request"};
    constexpr std::array kKeys{"port_timeout_s", "health_timeout_s", "inference_timeout_s"};
    return fail(
        fmt::format("the engine did not {} within {} s{}", kAwaited.at(stage_), limit().count(),
                    stage_ == kListening ? "" : ": " + last.cause),
        fmt::format("read its log; if it was only slow, raise `{}` in the recipe's `readiness`", kKeys.at(stage_)));
  }

  // An error's cause says what the engine is doing instead of answering.
  Result<platform::HttpReply> ask(const std::string& path, const std::string& body = "", const Form& form = {}) {
    const bool is_get = body.empty() && form.empty();
    platform::HttpRequest request = engine_request(probe_, check_timeout_ ? path + core::kProbeQuery : path);
    if (!is_get) request.method = "POST";
    request.body = body;
    request.form = form;
    request.timeout = is_get ? 10s : limit() > 0s ? limit() : 1200s;  // A first request may compile for minutes.
    request.timeout = check_timeout_.value_or(request.timeout);
    Result<platform::HttpReply> reply = platform::http(request, stop_);
    failed_ = failed_ || !reply || reply->status >= 500;
    loading_ = !reply && is_get;
    if (!reply) return unavailable(loading_ ? "loading" : "no reply");
    reach(kListing);
    if (reply->status == 401) return fail(kWantsKey);
    return reply;
  }

  bool is_asleep() {
    if (!probe_.has_asleep()) return false;
    const Json state = Json::parse(ask(probe_.asleep().path()).value_or(platform::HttpReply()).body, nullptr, false);
    return core::value_at(state, probe_.asleep().expect().c_str()) == true;
  }

  static Failure unwanted(const std::string& path, const platform::HttpReply& reply) {
    constexpr size_t kShownOfAReply = 200;
    return fail(fmt::format("{} answers {}: {}", path, reply.status, core::trim(reply.body).substr(0, kShownOfAReply)));
  }

  Result<Json> choose_model() {
    const platform::HttpReply reply = TRY(ask(probe_.models_path()));
    if (reply.status == 404 && !probe_.requests().empty()) return Json(probe_.model());
    const Json list = Json::parse(reply.body, nullptr, false);
    if (!reply.ok() || !list.contains("/data/0/id"_json_pointer)) return unwanted(probe_.models_path(), reply);
    constexpr size_t kMaxNames = 256;
    names_.clear();
    for (const Json& entry : list["data"]) {
      const std::string id = entry.contains("id") && entry["id"].is_string() ? entry["id"].get<std::string>() : "";
      if (id.empty() || id.size() > core::kMaxModelNameLength) continue;
      names_.insert(id == probe_.model() || id == probe_.model() + ":latest" ? names_.begin() : names_.end(), id);
      if (names_.size() > kMaxNames) names_.pop_back();
      // vLLM and SGLang state it in the first way, and llama.cpp in the second.
      for (const char* place : {"/max_model_len", "/meta/n_ctx"}) {
        const Json length = core::value_at(entry, place);
        if (id == names_.front() && length.is_number_unsigned()) listed_context_ = length.get<uint64_t>();
      }
    }
    return names_.empty() ? list["/data/0/id"_json_pointer] : Json(names_.front());
  }

  Result<> try_once() {
    const Json model = TRY(choose_model());
    reach(kInference);
    Result<> first;
    bool has_route = false;
    for (int tries = 0; tries < probe_.requests_size(); ++tries) {
      const int number = (passed_last_ + tries) % probe_.requests_size();
      const v1::Probe::Request& request = probe_.requests(number);
      const std::string body = body_of(request, model);
      const platform::HttpReply reply =
          TRY(request.audio() ? ask(request.path(), "", audio_form(Json::parse(body, nullptr, false)))
                              : ask(request.path(), body));
      if (reply.ok() && Json::parse(reply.body, nullptr, false).contains(Json::json_pointer(request.expect()))) {
        passed_last_ = number;
        return {};
      }
      if (first || (!has_route && reply.status != 404)) first = unwanted(request.path(), reply);
      has_route = has_route || reply.status != 404;
    }
    return first;
  }

  const v1::Probe& probe_;
  Activity activity_;
  std::stop_token stop_;
  Stage stage_ = kListening;
  Clock::time_point since_ = Clock::now();
  std::optional<std::chrono::milliseconds> check_timeout_;
  bool failed_ = false;
  bool loading_ = false;  // The engine did not reply to the last GET.
  int passed_last_ = 0;
  core::Strings names_;
  uint64_t listed_context_ = 0;
};

}  // namespace

platform::HttpRequest engine_request(const v1::Probe& probe, const std::string& path) {
  platform::HttpRequest request{.url = probe.base_url() + path};
  if (!probe.bearer_token().empty() && probe.bearer_token().find_first_of("\r\n") == std::string::npos)
    request.headers.push_back("Authorization: Bearer " + probe.bearer_token());
  return request;
}

HealthCheck health_check(const v1::Probe& probe, const std::stop_token& stop) {
  return std::bind_front(&Prober::check, Prober(probe, [](const std::string& /*activity*/) {}, stop));
}

v1::ToolCall try_tool_call(const v1::Probe& probe, const std::string& model, const std::stop_token& stop) {
  Json body = Json::parse(probe.tool_request(), nullptr, false);
  if (body.is_object()) body["model"] = model;
  platform::HttpRequest request = engine_request(probe, "/v1/chat/completions");
  request.method = "POST";
  request.body = body.dump(-1, ' ', false, Json::error_handler_t::replace);
  request.timeout = 120s;
  const Result<platform::HttpReply> reply = platform::http(request, stop);
  v1::ToolCall result;
  result.set_failure(reply ? core::tool_call_failure(reply->status, reply->body)
                           : "no reply came: " + reply.error().cause);
  return result;
}

Result<v1::RankReport> await_probe(const v1::Probe& probe, const Activity& activity, const std::stop_token& stop) {
  Prober prober(probe, activity, stop);
  TRY(prober.run());
  return prober.findings();
}

}  // namespace sparkd::agent
