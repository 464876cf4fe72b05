#pragma once

#include <string>

#include "platform/archive.h"

// Turns a tree of files into a shell script, so that a recipe can carry it. Pure; any thread.
namespace sparkd::cli {

// The script makes the tree in `folder`, which is shell text, and changes to that folder. Text files stay readable in
// the script, and nothing in them looks like a placeholder.
std::string unpack_script(const platform::Tree& tree, const std::string& folder);

}  // namespace sparkd::cli
