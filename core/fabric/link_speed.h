#pragma once

#include "core/fabric/topology.h"
#include "sparkd/v1/checkup.pb.h"

// Measuring single links, with no GPU.
namespace sparkd::core {

// Every fabric link in both directions, from `near` to `far`. Hosts that have none between them are tested where their
// ranks would meet.
std::vector<Rail> links_to_test(const Hosts& hosts);

// The command line of perftest's program for one end of an RDMA test.
Strings perftest_command(const v1::LinkTest& test, uint32_t port);
// Bits a second, or seconds.
std::optional<double> parse_perftest(v1::LinkTest::Kind kind, std::string_view output);

// RDMA's figure decides where there is one, since TCP is also held back by the CPU.
bool is_slow(const v1::LinkResult& result);
// "200 Gb/s", "13.2 Gb/s" or "95 Mb/s".
std::string bit_rate_text(double bits_per_second);

}  // namespace sparkd::core
