#pragma once

#include <functional>
#include <stop_token>

#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

// Fetches the probe's metrics route every two seconds until a stop is requested, and hands on each reply or failure.
void scrape_engine(const std::string& attempt, const v1::Probe& probe,
                   const std::function<void(v1::EngineSample)>& send, const std::stop_token& stop);

}  // namespace sparkd::agent
