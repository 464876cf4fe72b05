#pragma once

#include <vector>

#include "sparkd/v1/client.pb.h"

// What --json prints for `doctor`, `selftest`, `upgrade` and `model archive`. As in json.h, add to these fields and
// never rename one. Main thread only.
namespace sparkd::cli {

struct UpgradedNode {
  std::string name;
  std::string from;
  std::string result;
};

// `bundle` is the report's file, if one was written.
void print_json(const v1::Examination& examination, const std::string& bundle);
// `report` is the report's file, if one was written.
void print_json_selftest(const std::vector<v1::SelftestStep>& steps, const std::string& report);
void print_json_upgrade(const std::string& version, const std::vector<UpgradedNode>& nodes);
void print_json_archive(const v1::ArchiveModelRequest& request, const v1::ClusterProgress& progress);

}  // namespace sparkd::cli
