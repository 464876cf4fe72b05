#pragma once

#include <string>
#include <vector>

#include "sparkd/v1/model.pb.h"

// Picks the lines of a rank's log that may explain its failure. Pure; any thread.
namespace sparkd::core {

// Cuts a line to fit in a report. The cut is between words, so that it leaves no short piece of a secret.
std::string truncate_line(const std::string& line);

// Returns a clue for the first line that matches each signature, with the lines that lead up to it. The last clue has
// no signature, and holds the log's last lines.
std::vector<v1::Clue> find_clues(const std::vector<v1::LogLine>& log);

}  // namespace sparkd::core
