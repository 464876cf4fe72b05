#include "daemon/control/request_log.h"

#include <fmt/chrono.h>

#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

void add_tokens(const core::TokenCounts& tokens, v1::TokenCounts& sum) {
  sum.set_prompt(sum.prompt() + tokens.prompt);
  if (tokens.cached) sum.set_cached(sum.cached() + *tokens.cached);
  sum.set_completion(sum.completion() + tokens.generated);
}

v1::RequestEntry entry_of(const core::RequestRecord& record) {
  v1::RequestEntry entry;
  entry.set_unix_ms(record.arrived_unix_ms);
  entry.set_key(record.key);
  entry.set_model(record.asked_model);
  entry.set_path(std::string(record.path));
  entry.set_replica(record.replica);
  entry.set_status(record.status);
  entry.set_error(record.error);
  add_tokens(record.tokens, *entry.mutable_tokens());
  if (record.queue_seconds) entry.set_queue_seconds(*record.queue_seconds);
  if (record.first_token_seconds) entry.set_first_token_seconds(*record.first_token_seconds);
  entry.set_seconds(record.seconds);
  entry.set_repeated_ratio(record.repeated_ratio);
  for (const std::string& note : core::notes_on(record)) entry.add_notes(note);
  return entry;
}

}  // namespace

Result<> RequestLog::save() {
  const core::EndedRequests ended = route_table_.take_ended();
  if (ended.latest.empty() && unsaved_.empty()) return {};
  const std::string day = fmt::format("{:%F}", fmt::localtime(platform::unix_ms() / 1000));
  for (const auto& [names, sum] : ended.usage) {
    v1::UsageRow& row = unsaved_[{day, names.first, names.second}];
    row.set_day(day);
    row.set_key(names.first);
    row.set_model(names.second);
    row.set_requests(row.requests() + sum.requests);
    row.set_failed(row.failed() + sum.failed);
    add_tokens(sum.tokens, *row.mutable_tokens());
  }
  std::vector<v1::UsageRow> rows;
  rows.reserve(unsaved_.size());
  for (const auto& [names, row] : unsaved_) rows.push_back(row);
  std::vector<v1::RequestEntry> entries;
  entries.reserve(ended.latest.size());
  for (const core::RequestRecord& record : ended.latest) entries.push_back(entry_of(record));
  TRY(store_.add_requests(entries, rows));
  unsaved_.clear();
  return {};
}

}  // namespace sparkd::daemon
