#pragma once

#include "agent/assets/fetch_context.h"
#include "agent/assets/model_store.h"

// Brings a model onto this node, from its archive, peers or the Hub. These block, and any thread may call them.
namespace sparkd::agent {

// Returns once the store has every file that the model needs, whole. `cache` may hold the Hub's token.
Result<> fetch_model(const FetchContext& context, ModelStore& store, const Path& cache);

// Returns the state of each file, in order. Several threads hash them if there is much to read.
Result<std::vector<FileState>> check_files(ModelStore& store, const v1::Manifest& manifest, const core::Files& files,
                                           const std::string& name, const ReadContext& progress);

}  // namespace sparkd::agent
