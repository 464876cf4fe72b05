// `usage` and `requests`, which report what has passed the gateway.
#include "cli/verbs/verbs.h"
#include "core/gateway/request_stats.h"

namespace sparkd::cli {
namespace {

struct UsageOptions : JsonOptions {
  Flag daily = flag("--daily", "Show each day apart");
  Number days = number("--days", "N", {1, 100'000}, "Only the last N days, of which today is one (default: all)");
  Text key = text("--key", "NAME", "Only this key's");
  Text model = text("--model", "NAME", "Only those for this model");
};

struct RequestsOptions : Options {
  Flag follow = flag("--follow,-f", "Keep printing");
  Number tail = number("--tail,-n", "N", {1, core::kRequestsKept}, "Start from the last N (default: 20)");
  Text key = text("--key", "NAME", "Only this key's");
  Text model = text("--model", "NAME", "Only those that named this model");
  Flag json = flag("--json", "Print one JSON object a line");
};

std::string grouped(uint64_t count) {
  return count < 1000 ? std::to_string(count) : fmt::format("{},{:03}", grouped(count / 1000), count % 1000);
}

Result<> show_usage(const UsageOptions& options) {
  v1::UsageQuery query;
  query.set_daily(options.daily);
  query.set_days(options.days.value_or(0));
  query.set_key(options.key);
  query.set_model(options.model);
  const v1::UsageRows usage = TRY(TRY(find_controller()).call(&Api::GetUsage, query));
  if (options.json) return print_json_result(usage);
  std::vector<core::Strings> rows{{"DAY", "KEY", "MODEL", "REQUESTS", "FAILED", "PROMPT", "CACHED", "COMPLETION"}};
  std::array<uint64_t, 5> sums{};
  const auto add_row = [&](core::Strings row, const std::array<uint64_t, 5>& counts) {
    std::ranges::transform(counts, std::back_inserter(row), grouped);
    rows.push_back(std::move(row));
  };
  for (const v1::UsageRow& it : usage.rows()) {
    const std::array counts{it.requests(), it.failed(), it.tokens().prompt(), it.tokens().cached(),
                            it.tokens().completion()};
    add_row({it.day(), it.key(), it.model()}, counts);
    std::ranges::transform(sums, counts, sums.begin(), std::plus());
  }
  if (usage.rows_size() > 1) add_row({"", "(all)", ""}, sums);
  for (core::Strings& row : rows) row.erase(row.begin(), row.begin() + (options.daily ? 0 : 1));
  print(usage.rows().empty() ? "No such request has passed the gateway." : table(rows));
  return {};
}

core::Strings request_row(const v1::RequestEntry& it) {
  const auto seconds = [](bool known, double value) { return known ? fmt::format("{:.2f} s", value) : "-"; };
  const std::optional<double> speed = tokens_per_second(it);
  core::Strings notes(it.notes().begin(), it.notes().end());
  if (!it.error().empty()) notes.insert(notes.begin(), it.error());
  return {local_time(it.unix_ms()).substr(5),
          it.key(),
          or_dash(core::replace_all(it.model(), "\n", " ")),
          or_dash(it.replica()),
          std::to_string(it.status()),
          grouped(it.tokens().prompt()),
          it.tokens().has_cached() ? grouped(it.tokens().cached()) : "-",
          grouped(it.tokens().completion()),
          seconds(it.has_queue_seconds(), it.queue_seconds()),
          seconds(it.has_first_token_seconds(), it.first_token_seconds()),
          seconds(true, it.seconds()),
          speed ? fmt::format("{:.1f}", *speed) : "-",
          core::join(notes, "; ")};
}

Result<> show_requests(const RequestsOptions& options) {
  v1::RequestsQuery query;
  query.set_follow(options.follow);
  query.set_limit(options.tail.value_or(20));
  query.set_key(options.key);
  query.set_model(options.model);
  // After the first table, this row is not printed, and keeps the columns as wide as they have been.
  core::Strings widest{"TIME",   "KEY",   "MODEL",       "REPLICA", "STATUS", "PROMPT", "CACHED",
                       "OUTPUT", "QUEUE", "FIRST TOKEN", "TOTAL",   "TOK/S",  "NOTE"};
  bool any = false;
  TRY(TRY(find_controller()).stream(&Api::Requests, query, [&](const v1::RequestEntries& entries) {
    std::vector<core::Strings> rows{widest};
    for (const v1::RequestEntry& it : entries.requests()) {
      if (options.json) print_json(it);
      const core::Strings& row = rows.emplace_back(request_row(it));
      for (size_t at = 0; at < row.size(); ++at) widest[at].resize(std::max(widest[at].size(), row[at].size()), ' ');
    }
    const std::string text = table(rows);
    if (!options.json) print(text.substr(any ? text.find('\n') + 1 : 0));
    any = true;
    return true;
  }));
  if (!any && !options.json) print("No such request has passed the gateway.");
  return {};
}

}  // namespace

Verb usage_verb() {
  return {"usage", "Show requests and tokens by key, model and day", show_usage,
          "PROMPT, CACHED and COMPLETION are tokens, as the engines count them. CACHED is a part of PROMPT,\nwhich "
          "vLLM reports only with --enable-prompt-tokens-details, and SGLang only with --enable-cache-report."};
}

Verb requests_verb() {
  return {"requests", "Show the gateway's latest requests, and where their time went", show_requests,
          "QUEUE is the wait in the gateway. FIRST TOKEN includes it, and TOK/S is the speed from then on.\n"
          "No prompt or reply is stored."};
}

}  // namespace sparkd::cli
