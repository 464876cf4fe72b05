#pragma once

#include <functional>
#include <stop_token>

#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

// Fetches the engine's metrics every two seconds, and passes on each reply or error. It blocks its thread until a stop
// is requested.
void scrape_engine(const std::string& attempt, const v1::Probe& probe,
                   const std::function<void(v1::EngineSample)>& send, const std::stop_token& stop);

}  // namespace sparkd::agent
