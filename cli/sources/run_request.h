#pragma once

#include <string>
#include <vector>

#include "cli/verb.h"
#include "core/plan/resolve.h"
#include "sparkd/v1/client.pb.h"

namespace sparkd::cli {

struct Gathered {
  v1::RunRequest request;
  core::Resolved resolved;                   // For a Spark.
  std::map<std::string, std::string> blobs;  // By digest. Only with the files.
  core::Strings untrusted;                   // The sources that the user has not vouched for.
  core::Strings warnings;                    // Besides those in `resolved`.
  std::vector<Error> missing_mods;           // Only without the files.
};

// Reads the recipe, and with `with_files` also its mods and what its hooks copy. Without a `reference`, the options
// must hold a script, and without a `name`, it is the recipe's or the model's.
Result<Gathered> gather(const std::string& reference, const std::string& name, const v1::RunOptions& options,
                        const core::Strings& given_mods, bool with_files);

// From the command line of `run` or `plan`.
Result<Gathered> gather(const Arguments& arguments, bool with_files);

Result<v1::PlanReply> plan_for_ideal_sparks(const Gathered& gathered);

}  // namespace sparkd::cli
