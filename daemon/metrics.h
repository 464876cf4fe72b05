#pragma once

#include <string>

#include "sparkd/v1/model.pb.h"

namespace sparkd::daemon {

inline constexpr const char* kMetricsContentType = "text/plain; version=0.0.4; charset=utf-8";

// Made anew for each scrape, so that the series of what is gone vanish with it.
std::string metrics_text(const v1::ClusterStatus& status);

}  // namespace sparkd::daemon
