#pragma once

#include <vector>

#include "cli/verb.h"

namespace sparkd::cli {

struct Translated {
  core::Strings words;
  core::Strings warnings;
};

// Rewrites the flags of run-recipe.sh, launch-cluster.sh and `sparkrun run` as sparkd's own, or says what replaces
// them. `words` start with the verb and end before any `--`.
Result<Translated> translate_old_flags(const core::Strings& words);

// What replaces one of sparkrun's verbs that sparkd lacks, or nothing.
std::string advice_for_old_verb(const std::string& word);

}  // namespace sparkd::cli
