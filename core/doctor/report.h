#pragma once

#include "core/doctor/doctor.h"
#include "core/model/secrets.h"

// Formats the output of `sparkd doctor`, and removes private data from the report for sharing. Pure; any thread.
namespace sparkd::core {

// Writes Markdown for a forum post. `mask` knows the cluster's secrets.
std::string report_of(const DoctorInput& input, const std::vector<v1::Check>& checks,
                      const std::vector<v1::Event>& events, const Masker& mask);

// Removes what looks like a token or a password, public and hardware addresses, and the names of home folders.
std::string scrubbed(std::string text);

// Writes one line for each check, and two more for a finding's evidence and remedy.
std::string checks_text(const std::vector<v1::Check>& checks);

}  // namespace sparkd::core
