#include "agent/host/links.h"

#include "agent/host/amounts.h"
#include "agent/host/inventory.h"

namespace sparkd::agent {
namespace {

using platform::read_attribute;
using Counters = std::map<std::string, core::Counter>;
using enum core::Counter::Width;

std::optional<double> count(Counters& counters, const Path& file, core::Counter::Width width = k64Bits) {
  const std::optional<int64_t> reading = read_integer(file);
  if (!reading || *reading < 0) return std::nullopt;
  return static_cast<double>(counters[file].advance(*reading, width));
}

void add_counts(Counters& counters, const Path& folder, std::initializer_list<const char*> files,
                core::Counter::Width width, Amounts& amounts) {
  for (const char* file : files) {
    if (const auto total = count(counters, folder / file, width)) add_amount(amounts, file, *total);
  }
}

void add_interface(Counters& counters, const Path& folder, v1::LinkSample& link) {
  // Tunnels have no notion of a link, and say "unknown".
  const std::string state = read_attribute(folder / "operstate");
  link.set_up(state == "up" || (state == "unknown" && read_integer(folder / "carrier") == 1));
  if (const auto mtu = read_integer(folder / "mtu")) link.set_mtu_bytes(static_cast<double>(*mtu));
  if (const auto megabits = read_integer(folder / "speed"); megabits > 0)
    link.set_speed_bytes_per_second(static_cast<double>(*megabits) * 1e6 / 8);
  const Path statistics = folder / "statistics";
  if (const auto bytes = count(counters, statistics / "rx_bytes")) link.set_received_bytes(*bytes);
  if (const auto bytes = count(counters, statistics / "tx_bytes")) link.set_sent_bytes(*bytes);
  add_counts(counters, statistics, {"rx_errors", "tx_errors"}, k64Bits, *link.mutable_errors());
}

void add_rdma(Counters& counters, const Path& port, v1::LinkSample& link) {
  constexpr double kWordBytes = 4;
  link.set_up(read_attribute(port / "state").ends_with("ACTIVE"));
  if (const auto gigabits = core::to_number(core::split(read_attribute(port / "rate"), ' ').front()); gigabits > 0)
    link.set_speed_bytes_per_second(*gigabits * 1e9 / 8);
  if (const auto words = count(counters, port / "counters/port_rcv_data"))
    link.set_rdma_received_bytes(*words * kWordBytes);
  if (const auto words = count(counters, port / "counters/port_xmit_data"))
    link.set_rdma_sent_bytes(*words * kWordBytes);
  add_counts(counters, port / "counters",
             {"link_downed", "link_error_recovery", "port_rcv_errors", "port_xmit_discards", "symbol_error"}, k32Bits,
             *link.mutable_errors());
  add_counts(counters, port / "hw_counters",
             {"implied_nak_seq_err", "local_ack_timeout_err", "out_of_buffer", "out_of_sequence", "packet_seq_err",
              "req_cqe_error", "resp_cqe_error", "rnr_nak_retry_err", "rx_icrc_encapsulated"},
             k32Bits, *link.mutable_errors());
  // Soft-RoCE has names of its own. It counts no bytes, but its traffic passes the interface's counters.
  add_counts(counters, port / "hw_counters",
             {"completer_retry_err", "link_downed", "out_of_seq_request", "rcvd_seq_err", "retry_exceeded_err",
              "retry_rnr_exceeded_err", "send_err"},
             k64Bits, *link.mutable_errors());
  add_counts(counters, port / "hw_counters",
             {"np_cnp_sent", "np_ecn_marked_roce_packets", "roce_adp_retrans", "rp_cnp_handled"}, k32Bits,
             *link.mutable_congestion());
}

void add_rates(const v1::LinkSample& before, double seconds, v1::LinkSample& link) {
  const bool comparable = before.has_sent_bytes() == link.has_sent_bytes() &&
                          before.has_received_bytes() == link.has_received_bytes() &&
                          before.has_rdma_sent_bytes() == link.has_rdma_sent_bytes() &&
                          before.has_rdma_received_bytes() == link.has_rdma_received_bytes();
  if (!comparable || seconds <= 0 || (!link.has_sent_bytes() && !link.has_rdma_sent_bytes())) return;
  const auto received = [](const v1::LinkSample& it) { return it.received_bytes() + it.rdma_received_bytes(); };
  const auto sent = [](const v1::LinkSample& it) { return it.sent_bytes() + it.rdma_sent_bytes(); };
  link.set_received_bytes_per_second((received(link) - received(before)) / seconds);
  link.set_sent_bytes_per_second((sent(link) - sent(before)) / seconds);
}

}  // namespace

std::vector<v1::LinkSample> LinkReader::read(const std::set<std::string>& interfaces, Clock::time_point now) {
  const Path net = root_ / "sys/class/net";
  const Path rdma = root_ / "sys/class/infiniband";
  std::map<std::string, std::string> devices;
  for (const std::string& name : interfaces) {
    if (name != "lo" && platform::is_folder(net / name)) devices[name] = "";
  }
  for (const std::string& device : platform::list_folder(rdma)) {
    if (const std::string name = interface_of_rdma_device(rdma / device); !name.empty()) devices[name] = device;
  }
  std::erase_if(links_, [&](const auto& link) { return !devices.contains(link.first); });

  const double seconds = std::chrono::duration<double>(now - std::exchange(last_read_, now)).count();
  std::vector<v1::LinkSample> samples;
  for (const auto& [name, device] : devices) {
    Link& link = links_[name];
    if (std::string index = read_attribute(net / name / "ifindex"); index != link.index) link = {std::move(index)};
    v1::LinkSample& sample = samples.emplace_back();
    sample.set_interface(core::printable(name));
    sample.set_rdma_device(core::printable(device));
    add_interface(link.counters, net / name, sample);
    if (!device.empty()) add_rdma(link.counters, rdma / device / "ports/1", sample);
    if (!sample.up()) sample.clear_speed_bytes_per_second();  // A port with no cable claims 40 Gb/s.
    add_rates(link.last, seconds, sample);
    link.last = sample;
  }
  return samples;
}

}  // namespace sparkd::agent
