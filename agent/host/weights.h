#pragma once

#include <vector>

#include "agent/host/owner.h"

namespace sparkd::agent {

// Of the model that the rank serves, as far as the node has it.
v1::ModelFacts describe_model(const v1::RankSpec& spec, const Owner& owner);

// On a Spark, CUDA counts the page cache as used. Neither call does anything for a spec that does not ask for it.
// All of it, where we are root and there is much; and in any case the model's files.
void free_page_cache(const v1::RankSpec& spec, const Owner& owner, const Path& sysroot);
// Only the model's files, and only while little memory is free.
void trim_page_cache(const v1::RankSpec& spec, const Owner& owner, const Path& sysroot);

}  // namespace sparkd::agent
