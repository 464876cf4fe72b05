#pragma once

#include "core/doctor/doctor.h"
#include "core/model/secrets.h"

// Formats the output of `sparkd doctor`, and the reports that are meant for sharing. Pure; any thread.
namespace sparkd::core {

// Writes Markdown for a forum post. `mask` knows the cluster's secrets.
std::string report_of(const DoctorInput& input, const std::vector<v1::Check>& checks,
                      const std::vector<v1::Event>& events, const Masker& mask);

// Writes the report of `sparkd selftest`. It names no address, host or deployment. `head` is the controller's host
// name.
std::string selftest_report_of(const DoctorInput& input, const std::vector<v1::Check>& checks,
                               const std::vector<v1::SelftestStep>& steps, const std::string& head, const Masker& mask);

// Writes one line for each check, and two more for a finding's evidence and remedy.
std::string checks_text(const std::vector<v1::Check>& checks);

}  // namespace sparkd::core
