#include "core/gateway/conversation.h"

#include <ranges>
#include <utility>

#include <boost/container_hash/hash.hpp>

#include "core/text/text.h"

namespace sparkd::core {

Conversation Conversation::named(std::string_view id) {
  const uint64_t hash = std::hash<std::string_view>()(id);
  return {{hash}, {hash}};
}

void MessageHasher::take(const JsonScanner::Member& member, std::string_view body) {
  if (member.kind == '"' && (member.key == "content" || member.key == "text"))
    boost::hash_combine(
        hash_, std::hash<std::string_view>()(body.substr(member.value_begin, member.end - member.value_begin)));
  if (member.depth != 3 || (member.parent != "messages" && member.parent != "input")) return;
  if (contains(body.substr(message_end_, member.begin - message_end_), "}")) end_message();
  has_user_ = has_user_ || (member.key == "role" && member.text == "user");
  message_hash_ = hash_;
  message_end_ = member.end;
}

void MessageHasher::end_message() {
  constexpr size_t kMaxHashes = 64;
  if (!has_user_ || (!hashes_.empty() && hashes_.back() == message_hash_)) return;
  if (hashes_.size() == kMaxHashes) hashes_.erase(hashes_.begin() + 1);
  hashes_.push_back(message_hash_);
}

// A client may rewrite its last message in the next turn, or all but the first, so those before it are left too.
Conversation MessageHasher::finish() {
  end_message();
  if (hashes_.empty()) return {};
  Conversation conversation{.own = {hashes_.back()}};
  hashes_.pop_back();
  if (!hashes_.empty()) conversation.own.insert(conversation.own.end(), {hashes_.front(), hashes_.back()});
  conversation.earlier = std::move(hashes_);
  return conversation;
}

std::optional<uint64_t> Affinity::find(uint64_t route, const Conversation& conversation) const {
  for (const uint64_t hash : std::views::reverse(conversation.earlier)) {
    for (const auto* table : {&recent_, &older_}) {
      if (const auto found = table->find(hash ^ route); found != table->end()) return found->second;
    }
  }
  return std::nullopt;
}

void Affinity::remember(uint64_t route, const Conversation& conversation, uint64_t backend) {
  if (recent_.size() >= kMinHashesKept) older_ = std::exchange(recent_, {});
  for (const uint64_t hash : conversation.own) recent_[hash ^ route] = backend;
}

}  // namespace sparkd::core
