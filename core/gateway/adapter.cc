#include "core/gateway/adapter.h"

#include <utility>

#include "core/report/json.h"
#include "core/text/json_pointer.h"

namespace sparkd::core {

RequestBody::Changes Adapter::adapt(const RequestBody& body, const NamedModel& model, const Backend& backend) {
  const bool has_name = backend.models.empty() || has(backend.models, model.engine_name);
  RequestBody::Changes changes =
      body.changes_for(has_name ? model.engine_name : backend.models.front(), model.defaults, model.forced);
  context_tokens_ = backend.context_tokens;
  asks_for_usage_ = false;
  if (operation_.limit_field.empty() || body.is_form()) return changes;
  fit_limit(body, changes);
  if (body.streams() && operation_.dialect == Dialect::kOpenAi && takes_stream_options_ && !counting_)
    ask_for_usage(body, changes);
  return changes;
}

std::string_view Adapter::path() const {
  if (counting_) return operation_.count_path;
  return operation_.engine_path.empty() ? operation_.path : operation_.engine_path;
}

void Adapter::fit_limit(const RequestBody& body, RequestBody::Changes& changes) {
  const uint64_t most = fitted_.value_or(context_tokens_ > 1 ? context_tokens_ - 1 : UINT64_MAX);
  limit_ = 0;
  for (const std::string_view field : {operation_.limit_field, std::string_view("max_completion_tokens")}) {
    const auto asked =
        static_cast<uint64_t>(std::max<int64_t>(0, to_integer(body.value_of(field, changes)).value_or(0)));
    limit_ = std::max(limit_, std::min(asked, most));
    if (asked <= most) continue;
    changes.set(field, most > 0 ? std::to_string(most) : "");
    has_lowered_limit_ = true;
  }
}

void Adapter::ask_for_usage(const RequestBody& body, RequestBody::Changes& changes) {
  constexpr size_t kMaxOptionsBytes = 256;
  const std::string_view given = body.value_of("stream_options", changes);
  std::string wanted = R"({"include_usage":true})";
  if (!given.empty() && given != "null") {
    Json options = Json::parse(given.substr(0, kMaxOptionsBytes), nullptr, false);
    // With the second option, asking would add the counts to every event.
    if (!options.is_object() || options["include_usage"] == true ||
        value_at(options, "/continuous_usage_stats") == true)
      return;
    options["include_usage"] = true;
    wanted = dump(options, -1);
  }
  changes.set("stream_options", std::move(wanted));
  asks_for_usage_ = true;
}

Adapter::Verdict Adapter::judge(unsigned status, std::string_view reply) {
  if (std::exchange(counting_, false)) return judge_count(reply);
  if (operation_.limit_field.empty() || status == 401 || status == 429) return Verdict::kPassOn;
  const std::string message = message_in(reply);
  if (const uint64_t most = longest_reply_in(message); most > 0 && most < limit_ && !fitted_) return send_with(most);
  if (const std::optional<Overflow> overflow = overflow_in(message)) {
    overflow_ = *overflow;
    if (overflow_.context_tokens == 0) overflow_.context_tokens = context_tokens_;
    if (limit_ == 0) return Verdict::kOverflow;
    if (fitted_ || (overflow_.prompt_tokens > 0 && overflow_.context_tokens > 0)) return lower_limit();
    counting_ = !operation_.count_path.empty();
    return counting_ ? Verdict::kSendAgain : send_with(0);
  }
  if (!asks_for_usage_ || !(contains(reply, "stream_options") || contains(reply, "include_usage")))
    return Verdict::kPassOn;
  takes_stream_options_ = false;
  return Verdict::kSendAgain;
}

Adapter::Verdict Adapter::judge_count(std::string_view reply) {
  if (overflow_in(message_in(reply))) return Verdict::kOverflow;
  JsonScanner().feed(reply, [&](const JsonScanner::Member& it) {
    if (it.depth == 1 && (it.key == "input_tokens" || it.key == "count"))
      overflow_.prompt_tokens = std::max<int64_t>(0, to_integer(it.text).value_or(0));
  });
  return lower_limit();
}

// Some engines keep the context's last token free. Where the numbers are missing, or do not explain the refusal, a much
// lower limit is tried.
Adapter::Verdict Adapter::lower_limit() {
  constexpr int kMaxLowerings = 3;
  const uint64_t context = overflow_.context_tokens > 0 ? overflow_.context_tokens : UINT64_MAX;
  uint64_t room = context - std::min(overflow_.prompt_tokens + 1, context);
  if (overflow_.prompt_tokens == 0 || room >= limit_) room = std::min(limit_, context) / 4;
  return room == 0 || lowerings_ == kMaxLowerings ? Verdict::kOverflow : send_with(room);
}

Adapter::Verdict Adapter::send_with(uint64_t limit) {
  ++lowerings_;
  fitted_ = limit;
  return Verdict::kSendAgain;
}

}  // namespace sparkd::core
