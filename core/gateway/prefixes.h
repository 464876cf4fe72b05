#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/gateway/json_scanner.h"

// Measures how much of a prompt an earlier one began with, whether or not the engine caches it. Only hashes are kept.
// Pure; one thread at a time.
namespace sparkd::core {

// Hashes a request's prompt as it is scanned, and marks its beginnings at lengths that grow by a quarter each.
class PrefixMarks {
 public:
  struct Mark {
    uint64_t hash = 0;
    size_t bytes = 0;
  };

  // `body` is the request so far.
  void take(const JsonScanner::Member& member, std::string_view body);
  const std::vector<Mark>& marks() const { return marks_; }
  size_t bytes() const { return whole_.bytes; }

 private:
  Mark whole_;
  size_t next_mark_ = 256;
  std::vector<Mark> marks_;
};

class SeenPrefixes {
 public:
  // Remembers the prompt, and returns the share of it that was seen before. That is at most a fifth too low.
  double add(const PrefixMarks& prompt);

 private:
  std::vector<uint64_t> slots_ = std::vector<uint64_t>(size_t{1} << 16U);  // A hash displaces the one in its slot.
};

}  // namespace sparkd::core
