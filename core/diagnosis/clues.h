#pragma once

#include <string>
#include <vector>

#include "sparkd/v1/model.pb.h"

// Picks the error in a rank's log that has ended it. Pure; any thread.
namespace sparkd::core {

// Cuts a line to fit in a report. The cut is between words, so that it leaves no short piece of a secret.
std::string truncate_line(const std::string& line);

// Returns a clue for the root error, if the log has one, and for a sign that the fault lies with another process, if
// that came first. The last clue has no signature, and holds the log's last lines.
std::vector<v1::Clue> find_clues(const std::vector<v1::LogLine>& log);

}  // namespace sparkd::core
