#pragma once

#include "platform/files.h"
#include "sparkd/v1/checkup.pb.h"

// Reads and writes netplan's files under `root`. Any thread but the loop may call these.
namespace sparkd::agent {

void add_netplan_files(const Path& root, const v1::Inventory& inventory, v1::Checkup& checkup);
// Writes sparkd's own file without applying it. An earlier one is kept, with `.before` added to its name.
Result<> write_netplan_file(const Path& root, const std::string& text, const v1::Inventory& inventory);

}  // namespace sparkd::agent
