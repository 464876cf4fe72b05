#pragma once

#include <vector>

#include "cli/parser/options.h"

// Accepts the command lines of the launchers that sparkd replaces, or says what to write instead. Pure; any thread.
namespace sparkd::cli {

struct Translated {
  core::Strings words;
  core::Strings warnings;
};

// Rewrites the flags of run-recipe.sh, launch-cluster.sh and `sparkrun run` as sparkd's own, or says what replaces
// them. `words` start with the verb and end before any `--`. `ours` are that verb's options.
Result<Translated> translate_old_flags(const core::Strings& words, const Options& ours);

// Says what replaces a verb of sparkrun's that sparkd lacks. The advice is empty for any other word.
std::string advice_for_old_verb(const std::string& word);

}  // namespace sparkd::cli
