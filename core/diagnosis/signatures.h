#pragma once

#include <span>
#include <string_view>

// The table of known engine failures, each with its log pattern, cause and remedy. Pure; any thread.
namespace sparkd::core {

// A failure that is known by a line in an engine's log.
struct Signature {
  enum class Kind : unsigned char {
    kCause,
    kMemory,     // A cause that warm compile caches may take away.
    kException,  // Any other error, which is quoted from the log.
    kSymptom,    // A consequence of an earlier failure, perhaps on another rank.
  };
  const char* id;  // The id is stored, and shown by --json.
  Kind kind;
  const char* pattern;  // An RE2 pattern.
  const char* cause;
  const char* remedy;
};

// The first signature that matches a line counts.
std::span<const Signature> signatures();
const Signature* find_signature(std::string_view id);

}  // namespace sparkd::core
