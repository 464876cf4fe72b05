#include "core/gateway/prefixes.h"

#include <array>
#include <utility>

#include <boost/container_hash/hash.hpp>

#include "core/text/text.h"

namespace sparkd::core {

void PrefixMarks::take(const JsonScanner::Member& member, std::string_view body) {
  using namespace std::string_view_literals;
  constexpr std::array kTextKeys{"content"sv,      "text"sv,  "prompt"sv, "system"sv,
                                 "instructions"sv, "input"sv, "output"sv};
  if (member.kind != '"' || !has(kTextKeys, member.key)) return;
  for (std::string_view rest = body.substr(member.value_begin, member.end - member.value_begin); !rest.empty();) {
    const std::string_view piece = rest.substr(0, next_mark_ - whole_.bytes);
    rest.remove_prefix(piece.size());
    boost::hash_combine(whole_.hash, std::hash<std::string_view>()(piece));
    whole_.bytes += piece.size();
    if (whole_.bytes < next_mark_) continue;
    marks_.push_back(whole_);
    next_mark_ += next_mark_ / 4;
  }
}

double SeenPrefixes::add(const PrefixMarks& prompt) {
  size_t seen = 0;
  for (const PrefixMarks::Mark& mark : prompt.marks()) {
    if (std::exchange(slots_[mark.hash % slots_.size()], mark.hash) == mark.hash) seen = mark.bytes;
  }
  return seen == 0 ? 0 : static_cast<double>(seen) / static_cast<double>(prompt.bytes());
}

}  // namespace sparkd::core
