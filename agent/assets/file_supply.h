#pragma once

#include "agent/assets/job.h"
#include "agent/assets/shelf.h"

namespace sparkd::agent {

// Returns once every file that the model needs is on the shelf and whole. `cache` may hold the Hub's token.
Result<> supply_files(const Job& job, Shelf& shelf, const Path& cache);

// The verdict on each file, in their order, from several threads where there is much to read.
Result<std::vector<Verdict>> check_files(Shelf& shelf, const v1::Manifest& manifest, const core::Files& files,
                                         const std::string& name, const Reading& reading);

}  // namespace sparkd::agent
