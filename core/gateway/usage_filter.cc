#include "core/gateway/usage_filter.h"

#include <utility>

#include "core/gateway/json_scanner.h"
#include "core/text/text.h"

namespace sparkd::core {
namespace {

// Nearly every event is ruled out by this, without being scanned. Within a JSON string, the quotes would be escaped.
bool has_value(std::string_view event, std::string_view quoted_key, char opening) {
  const size_t key = event.rfind(quoted_key);
  if (key == std::string_view::npos) return false;
  const size_t value = event.find_first_not_of(": ", key + quoted_key.size());
  return value != std::string_view::npos && event[value] == opening;
}

// Returns the position after the blank line that ends the first event, or 0.
size_t end_of_event(std::string_view text, size_t from) {
  for (size_t at = text.find('\n', from); at != std::string_view::npos; at = text.find('\n', at + 1)) {
    if (text.substr(at + 1).starts_with('\n')) return at + 2;
    if (text.substr(at + 1).starts_with("\r\n")) return at + 3;
  }
  return 0;
}

// Calls `visit` with the key, the whole text and the value of each outermost member of the event's data.
template <typename Visit>
void for_members(std::string_view event, const Visit& visit) {
  const std::string_view data = event.substr(std::min(event.find('{'), event.size()));
  JsonScanner().feed(data, [&](const JsonScanner::Member& it) {
    if (it.depth == 1)
      visit(it.key, data.substr(it.begin, it.end - it.begin), data.substr(it.value_begin, it.end - it.value_begin));
  });
}

}  // namespace

std::string UsageFilter::feed(std::string_view piece) {
  size_t searched = unread_.size() - std::min<size_t>(unread_.size(), 2);
  if (!unread_.empty()) piece = unread_ += piece;
  std::string out;
  while (const size_t end = end_of_event(piece, std::exchange(searched, 0))) {
    take_event(piece.substr(0, end), out);
    piece.remove_prefix(end);
  }
  if (piece.size() != unread_.size()) unread_ = std::string(piece);
  if (unread_.size() > kMaxEventBytes) out += finish();
  return out;
}

void UsageFilter::take_event(std::string_view event, std::string& out) {
  if (has_value(event, R"("usage")", '{')) {
    Strings known{"choices", "usage"};
    for_members(held_, [&](std::string_view key, auto /*member*/, auto /*value*/) { known.emplace_back(key); });
    bool is_wanted = false;
    std::string moved;
    for_members(event, [&](std::string_view key, std::string_view member, std::string_view value) {
      is_wanted = is_wanted || key == "error" || (key == "choices" && contains(value, "{"));
      if (!has(known, key)) moved.append(",").append(member);
    });
    if (!is_wanted) {
      if (const size_t end = held_.rfind('}'); end != std::string::npos) held_.insert(end, moved);
      out += release();
      return;
    }
  }
  out += release();
  (has_value(event, R"("finish_reason")", '"') ? held_ : out) += event;
}

std::string UsageFilter::release() {
  return std::exchange(held_, {});
}

std::string UsageFilter::finish() {
  return release() + std::exchange(unread_, {});
}

}  // namespace sparkd::core
