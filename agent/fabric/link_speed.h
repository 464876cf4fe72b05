#pragma once

#include <functional>
#include <stop_token>

#include "platform/result.h"
#include "sparkd/v1/checkup.pb.h"

namespace sparkd::agent {

using OnListening = std::function<void(uint16_t port)>;

// One end of a test. For TCP the receiver has the figure, and for RDMA the sender.
Result<v1::LinkReading> test_over_tcp(const v1::LinkTest& test, const OnListening& listening,
                                      const std::stop_token& stop);
Result<v1::LinkReading> test_over_rdma(const v1::LinkTest& test, const OnListening& listening,
                                       const std::stop_token& stop);

}  // namespace sparkd::agent
