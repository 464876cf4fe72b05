#include "core/fabric/link_speed.h"

#include <cmath>

#include <fmt/core.h>

#include "core/fabric/subnets.h"

namespace sparkd::core {

std::vector<Rail> links_to_test(const Hosts& hosts) {
  std::vector<Rail> rails;
  std::vector<bool> linked(hosts.size());
  for (size_t near = 0; near < hosts.size(); ++near) {
    if (std::ranges::none_of(hosts[near].inventory.interfaces(), is_fabric)) continue;
    for (size_t far = near + 1; far < hosts.size(); ++far) {
      for (const Rail& rail : rails_between(hosts, near, far)) {
        rails.push_back(rail);
        linked[near] = linked[far] = true;
      }
    }
  }
  const Subnet subnet = hosts.size() > 1 ? best_subnet(hosts) : Subnet();
  for (size_t far = 1; far < subnet.size(); ++far) {
    if (!linked[far] || (far == 1 && !linked[0])) rails.push_back({subnet[0], subnet[far]});
  }
  std::vector<Rail> both;
  for (const Rail& rail : rails) both.insert(both.end(), {rail, {rail.far, rail.near, rail.rdma}});
  return both;
}

// -F is needed because a Spark's cores have different clocks, at which perftest would stop. The bandwidth test has a
// duration and not a size, so that a very slow link gets a figure too.
Strings perftest_command(const v1::LinkTest& test, uint32_t port) {
  const bool bandwidth = test.kind() == v1::LinkTest::RDMA_BANDWIDTH;
  Strings words = words_of(bandwidth ? "ib_write_bw --report_gbits -s 65536 -D 2" : "ib_write_lat -s 2 -n 2000");
  words.insert(words.end(), {"-F", "-d", test.rdma_device(), "-p", std::to_string(port)});
  if (test.has_gid_index()) words.insert(words.end(), {"-x", std::to_string(test.gid_index())});
  if (test.port() != 0) words.push_back(test.address());
  return words;
}

// The row below the heading has bytes, iterations, and then peak and average, or least, most and typical.
std::optional<double> parse_perftest(v1::LinkTest::Kind kind, std::string_view output) {
  const bool bandwidth = kind == v1::LinkTest::RDMA_BANDWIDTH;
  const size_t heading = output.find(bandwidth ? "BW average[Gb/sec]" : "t_typical[usec]");
  const size_t column = bandwidth ? 3 : 4;
  for (const std::string& line : split(output.substr(std::min(heading, output.size())), '\n')) {
    const Strings words = words_of(line);
    if (words.size() <= column || !to_integer(words[0]) || !to_integer(words[1])) continue;
    const double value = to_number(words[column]).value_or(-1) * (bandwidth ? 1e9 : 1e-6);
    if (std::isfinite(value) && value >= 0) return value;
  }
  return std::nullopt;
}

// A healthy twin carries 92 to 112 Gb/s. The known faults leave 8 to 25, or about 55 on two PCIe lanes.
bool is_slow(const v1::LinkResult& result) {
  constexpr double kMinRdmaShare = 0.7;
  constexpr double kMinTcpShare = 0.3;
  if (result.has_rdma_bits_per_second())
    return result.rdma_bits_per_second() < kMinRdmaShare * result.expected_bits_per_second();
  return result.has_tcp_bits_per_second() &&
         result.tcp_bits_per_second() < kMinTcpShare * result.expected_bits_per_second();
}

std::string bit_rate_text(double bits_per_second) {
  const bool giga = bits_per_second >= 1e9;
  const double figure = bits_per_second / (giga ? 1e9 : 1e6);
  return fmt::format("{:.{}g} {}b/s", figure, figure < 999 ? 3 : 4, giga ? 'G' : 'M');
}

}  // namespace sparkd::core
