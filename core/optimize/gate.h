#pragma once

#include <optional>
#include <string>

#include "sparkd/v1/experiments.pb.h"

// The quality gate: whether a trial has served as soundly as the present settings did. Pure; any thread.
namespace sparkd::core {

// Returns why the trial is rejected. Both variants have been measured. `may_shorten` allows a shorter context.
std::optional<std::string> find_objection(const v1::Variant& present, const v1::Variant& trial, bool may_shorten);

// Whether the present settings pass enough of a check for any result to count as worse.
bool can_reject(const v1::QualityCheck& present);

std::vector<v1::Symptom> symptoms_in(const v1::Observed& observed);

}  // namespace sparkd::core
