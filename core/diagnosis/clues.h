#pragma once

#include <string>
#include <vector>

#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

// Short enough for a report. A cut word might be half a secret, which no one could mask, so it is cut between words.
std::string truncate_line(const std::string& line);

// From the end of one rank's log: the first line of each signature, with the lines before it, which come first. The
// last clue has no signature, and holds the log's last lines.
std::vector<v1::Clue> find_clues(const std::vector<v1::LogLine>& log);

}  // namespace sparkd::core
