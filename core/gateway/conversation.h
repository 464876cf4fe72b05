#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/gateway/json_scanner.h"

// Recognises the requests of one conversation, so that they reach the engine that has its prompt cached. Only hashes
// are kept. Pure; one thread at a time.
namespace sparkd::core {

// The hashes by which a request is linked to the turns before and after it.
struct Conversation {
  std::vector<uint64_t> earlier;  // What an earlier turn may have left, from the oldest to the latest.
  std::vector<uint64_t> own;      // What this turn leaves.

  // For a client that names its conversation.
  static Conversation named(std::string_view id);
};

// Hashes a request's messages as they are scanned: after each one, the text of all so far. A turn then repeats the
// hashes of the turns before it. Only text counts, since clients move their cache marks from turn to turn.
class MessageHasher {
 public:
  // `body` is the request so far.
  void take(const JsonScanner::Member& member, std::string_view body);
  Conversation finish();

 private:
  void end_message();

  uint64_t hash_ = 0;
  uint64_t message_hash_ = 0;  // As of the last member of the current message.
  size_t message_end_ = 0;
  bool has_user_ = false;  // What comes before the user's first message is shared by unrelated conversations.
  std::vector<uint64_t> hashes_;
};

// Remembers where recent conversations were served.
class Affinity {
 public:
  static constexpr size_t kMinHashesKept = 16384;

  // `route` and `backend` are hashes of their names.
  std::optional<uint64_t> find(uint64_t route, const Conversation& conversation) const;
  void remember(uint64_t route, const Conversation& conversation, uint64_t backend);

 private:
  std::unordered_map<uint64_t, uint64_t> recent_;
  std::unordered_map<uint64_t, uint64_t> older_;
};

}  // namespace sparkd::core
