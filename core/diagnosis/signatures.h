#pragma once

#include <span>
#include <string>
#include <string_view>

// The table of known engine failures, each with its pattern, cause and remedy. Pure; any thread.
namespace sparkd::core {

// A failure that is known by the words of an error.
struct Signature {
  // The earlier a kind stands here, the more it tells.
  enum class Kind : unsigned char {
    kCause,
    kMemory,     // A cause that warm compile caches may take away.
    kException,  // An error of which little more is known than it says.
    kSignal,     // A native crash, which an error before it may explain.
    kSymptom,    // A consequence of a failure on another rank.
    kDeath,      // Another process has gone.
    kWrapper,    // It passes on an error that the log may have in full.
    kEcho,       // It follows any failure.
  };
  const char* id;  // The id is stored, and shown by --json.
  Kind kind;
  // An RE2 pattern for the error's message. A line "@ FILE in FUNCTION" for each of its frames comes after that, and
  // then "@ " and the source of the innermost.
  const char* pattern;
  const char* cause;  // {} stands for the error's own words.
  const char* remedy;
  const char* blank = nullptr;  // A pattern with one named group, whose match replaces that name in the remedy.
  const char* after = nullptr;  // A pattern that the log must match too.
};

std::span<const Signature> signatures();
const Signature* find_signature(std::string_view id);
// Returns the first signature that the error matches, or null.
const Signature* match_signature(const std::string& error, const std::string& log = "");
bool matches(const Signature& signature, const std::string& text);
std::string remedy_for(const Signature& signature, const std::string& error);

}  // namespace sparkd::core
