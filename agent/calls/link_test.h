#pragma once

#include <functional>
#include <stop_token>

#include "platform/result.h"
#include "sparkd/v1/checkup.pb.h"

namespace sparkd::agent {

using OnListening = std::function<void(uint16_t port)>;

// Each runs one end of a link test, and blocks the call's thread. The TCP receiver and the RDMA sender have the result.
Result<v1::LinkReading> test_over_tcp(const v1::LinkTest& test, const OnListening& listening,
                                      const std::stop_token& stop);
Result<v1::LinkReading> test_over_rdma(const v1::LinkTest& test, const OnListening& listening,
                                       const std::stop_token& stop);

}  // namespace sparkd::agent
