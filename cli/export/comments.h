#pragma once

#include <string>

#include "sparkd/v1/model.pb.h"

// Writes the reasons for sparkd's choices into an exported recipe. Pure; any thread.
namespace sparkd::cli {

// Returns the text as YAML comment lines.
std::string comment(const std::string& text, const std::string& indent = "");

// Puts each choice's reason above the key that it is about. Those about a flag go above the command.
std::string with_comments(std::string recipe, const v1::Origin& origin);

}  // namespace sparkd::cli
