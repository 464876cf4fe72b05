#pragma once

#include <string>

#include "platform/archive.h"

namespace sparkd::cli {

// A script that makes the tree in `folder`, which is shell text, and goes there. Text files stay readable in it, and
// nothing in them looks like a placeholder.
std::string unpacking_script(const platform::Tree& tree, const std::string& folder);

}  // namespace sparkd::cli
