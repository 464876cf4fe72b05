#pragma once

#include "platform/files.h"
#include "sparkd/v1/checkup.pb.h"

// Netplan's files, under `root`.
namespace sparkd::agent {

void add_netplan_files(const Path& root, const v1::Inventory& inventory, v1::Checkup& checkup);
// sparkd's own. An earlier one is kept, with `.before` added to its name. Nothing is applied.
Result<> write_netplan_file(const Path& root, const std::string& text);

}  // namespace sparkd::agent
