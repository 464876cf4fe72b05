#pragma once

#include "agent/host/owner.h"

// Reads the size of a rank's weights, and keeps them out of the page cache. Any thread but the loop may call these.
namespace sparkd::agent {

// Describes the model that the rank serves, as far as the node has it.
v1::ModelFacts describe_model(const v1::RankSpec& spec, const Owner& owner);
// Notes what a model's folder lacks, if the spec's question asks for that.
void add_missing_weights(const v1::RankSpec& spec, const Owner& owner, v1::ModelFacts& facts);

// Reads the list of tensors in each file of the served model.
v1::WeightFacts describe_weights(const v1::RankSpec& spec, const Owner& owner);

// Drops the model's files from the page cache, and as root the whole cache if it is large: on a Spark, CUDA counts it
// as used memory. This and trim_page_cache() act only if the spec asks for it.
void free_page_cache(const v1::RankSpec& spec, const Owner& owner, const Path& sysroot);
// Drops only the model's files, and only while little memory is free.
void trim_page_cache(const v1::RankSpec& spec, const Owner& owner, const Path& sysroot);

}  // namespace sparkd::agent
