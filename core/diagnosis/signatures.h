#pragma once

#include <span>
#include <string_view>

namespace sparkd::core {

// A failure that is known by a line in an engine's log.
struct Signature {
  enum class Kind : unsigned char {
    kCause,
    kMemory,     // A cause that warm compile caches may take away.
    kException,  // Any other error, in its own words.
    kSymptom,    // It follows from something earlier, perhaps on another rank.
  };
  const char* id;  // Stored, and shown by --json.
  Kind kind;
  const char* pattern;  // For RE2.
  const char* cause;
  const char* remedy;
};

// The first that matches a line counts.
std::span<const Signature> signatures();
const Signature* find_signature(std::string_view id);

}  // namespace sparkd::core
