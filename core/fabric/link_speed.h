#pragma once

#include "core/fabric/topology.h"
#include "sparkd/v1/checkup.pb.h"

// Plans and evaluates the speed tests of single links, which need no GPU. Pure; any thread.
namespace sparkd::core {

// Returns every fabric link in both directions. Hosts without one are tested on the subnet where their ranks would
// meet.
std::vector<Rail> links_to_test(const Hosts& hosts);

// Returns the perftest command line for one end of an RDMA test.
Strings perftest_command(const v1::LinkTest& test, uint32_t port);
// Returns the bandwidth in bits a second, or the latency in seconds.
std::optional<double> parse_perftest(v1::LinkTest::Kind kind, std::string_view output);

// Judges by the RDMA figure if there is one, since the CPU also limits TCP.
bool is_slow(const v1::LinkResult& result);
// Formats a rate like "200 Gb/s", "13.2 Gb/s" or "95 Mb/s".
std::string bit_rate_text(double bits_per_second);

}  // namespace sparkd::core
