#pragma once

#include "core/doctor/doctor.h"
#include "core/model/secrets.h"

namespace sparkd::core {

// Markdown for a forum post. `mask` knows the cluster's secrets.
std::string report_of(const DoctorInput& input, const std::vector<v1::Check>& checks,
                      const std::vector<v1::Event>& events, const Masker& mask);

// Without what looks like a token or a password, public and hardware addresses, and the names of home folders.
std::string scrubbed(std::string text);

// A line for each, and for a finding two more.
std::string checks_text(const std::vector<v1::Check>& checks);

}  // namespace sparkd::core
