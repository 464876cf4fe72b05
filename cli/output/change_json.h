#pragma once

#include <vector>

#include "core/text/text.h"
#include "sparkd/v1/client.pb.h"

// What --json prints for `profile`, `mod` and the dry runs of `set` and `update`. As in json.h, add to these fields and
// never rename one. Main thread only.
namespace sparkd::cli {

struct ModRow {
  std::string name;  // As --apply-mod takes it.
  std::string folder;
  std::string description;
};

void print_json(const std::string& deployment, const v1::RunDiff& diff);
void print_json(const v1::Profiles& profiles);
void print_json(const std::string& profile, const v1::ProfileReply& reply, const v1::ClusterStatus& status);
void print_json(const std::vector<ModRow>& mods);

}  // namespace sparkd::cli
