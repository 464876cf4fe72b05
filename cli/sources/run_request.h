#pragma once

#include <string>
#include <vector>

#include "cli/verb.h"
#include "platform/files.h"
#include "sparkd/v1/client.pb.h"

// What `run` and `plan` share: their parameters, and the request made from them.
namespace sparkd::cli {

std::vector<Parameter> run_parameters();

struct Gathered {
  v1::RunRequest request;             // Its mods have names, but no digests yet.
  std::vector<std::string> archives;  // One for each mod, where they were asked for.
};

Result<Gathered> gather(const Arguments& arguments, bool with_mod_files);

}  // namespace sparkd::cli
