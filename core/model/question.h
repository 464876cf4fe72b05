#pragma once

#include <optional>

#include "core/text/text.h"
#include "sparkd/v1/model.pb.h"

// The words that planner, controller and agent share about what a prepared rank is asked. Pure; any thread.
namespace sparkd::core {

// A need is one of these kinds, a blank, and its subject. A question lists needs, and its answer those that are unmet.
inline constexpr std::string_view kEngineNeed = "engine ";      // The command's PROGRAM, or PYTHON -m PACKAGE.
inline constexpr std::string_view kProgramNeed = "program ";    // Any one of the programs that sparkd may run.
inline constexpr std::string_view kPathNeed = "path ";          // The model's, from the working folder.
inline constexpr std::string_view kVariableNeed = "variable ";  // Any one of those that allow a longer context is set.
inline constexpr std::string_view kWeightsNeed = "weights ";    // Answered by the model's facts. It has no subject.
inline constexpr std::string_view kFlagNeed = "flag ";          // Only in an answer: an optional flag.

// Stands between two of a question's flags where the command has other words.
inline constexpr const char* kBetweenFlags = ".";

inline std::string need(std::string_view kind, const std::string& subject = "") {
  return std::string(kind) + subject;
}

// Returns the subject of the first need of that kind.
inline std::optional<std::string> find_need(const google::protobuf::RepeatedPtrField<std::string>& needs,
                                            std::string_view kind) {
  const auto found = std::ranges::find_if(needs, [&](const std::string& it) { return it.starts_with(kind); });
  return found != needs.end() ? std::optional(found->substr(kind.size())) : std::nullopt;
}

// Once the engine has been asked, the answer has one entry of flags: all of them, with blanks between. It is empty if
// the engine has not answered.
inline bool was_asked(const v1::EngineAnswer& answer) {
  return !answer.flags().empty();
}
inline bool lists_flags(const v1::EngineAnswer& answer) {
  return was_asked(answer) && !answer.flags(0).empty();
}

// Whether the variable may decide which program a name stands for, or which flags that has.
inline bool may_change_engine(std::string_view variable) {
  return variable.ends_with("_PLUGINS") ||
         has(words_of("PATH BASH_ENV LD_LIBRARY_PATH PYTHONPATH PYTHONHOME PYTHONUSERBASE"), variable);
}

}  // namespace sparkd::core
