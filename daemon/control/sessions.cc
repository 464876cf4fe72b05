#include "daemon/control/sessions.h"

#include <algorithm>

#include <google/protobuf/util/message_differencer.h>

#include "core/model/fault.h"
#include "core/model/protocol.h"
#include "core/reconcile/nccl_probe.h"
#include "core/reconcile/reconcile.h"
#include "core/reconcile/timers.h"
#include "core/text/ipv4.h"
#include "core/text/text.h"
#include "platform/clock.h"
#include "platform/net.h"
#include "platform/version.h"

namespace sparkd::daemon {
namespace {

using google::protobuf::util::MessageDifferencer;

bool is_this_machine(const std::string& address) {
  return core::is_loopback(address) ||
         std::ranges::count(platform::local_addresses(), address, &platform::LocalAddress::ip) > 0;
}

bool same_phases(const v1::NodeReport& a, const v1::NodeReport& b) {
  return std::ranges::equal(a.ranks(), b.ranks(), [](const v1::RankReport& x, const v1::RankReport& y) {
    return x.attempt() == y.attempt() && x.phase() == y.phase();
  });
}

}  // namespace

void Sessions::attach(const std::string& node, std::shared_ptr<AgentLink> link, const v1::Hello& hello) {
  Session& session = sessions_[node];
  const std::string& name = state_.cluster().node(node).node.name();
  fail_calls(node);
  const core::PeerVersion agent{hello.version(), hello.protocol(), hello.oldest_protocol()};
  if (const Result<> fits = core::check_versions(name, agent, {platform::version()}); !fits) {
    if (!std::exchange(session.refusal, fits.error()))
      state_.record(core::EventType::kNodeRefused, name, fits.error().cause + "; " + fits.error().remedy,
                    v1::Event::ERROR);
    link->close(fits.error());
    return;
  }
  if (session.link) {
    session.link->close(fail("another agent has connected as this node",
                             "if this state folder was copied between machines, delete the copy and join again")
                            .value());
  }
  state_.node(node).outdated = !core::has(hello.capabilities(), core::kImagesAndMpi);
  session = {std::move(link), hello, 0, std::nullopt, session.heard};
  tell(node, session);
}

void Sessions::receive(const std::string& node, const AgentLink* link, const v1::NodeReport& report,
                       Clock::time_point now) {
  Session& session = sessions_[node];
  if (session.link.get() != link || report.sequence() <= session.received) return;
  session.received = report.sequence();
  const bool known = std::exchange(session.heard, now).has_value();
  core::NodeView& view = state_.node(node);
  const bool changed = !view.online || !same_phases(view.report, report);
  if (report.inventory().address() != view.report.inventory().address())
    view.head = is_this_machine(report.inventory().address());
  for (const v1::Event& event : node_events_.read(view, report.health(), known, platform::unix_ms()))
    state_.record(event);
  view.report = report;
  view.silence = std::chrono::milliseconds();
  if (!std::exchange(view.online, true))
    state_.record(known ? core::EventType::kNodeBack : core::EventType::kNodeOnline, view.node.name(),
                  known ? "the node is online again" : "the node is online", v1::Event::INFO);
  if (changed) state_.loop().settle();
}

void Sessions::dismiss(const std::string& node, const Error& reason) {
  fail_calls(node);
  const auto session = sessions_.extract(node);
  if (session && session.mapped().link) session.mapped().link->close(reason);
}

bool Sessions::detach(const std::string& node, const AgentLink* link) {
  const auto session = sessions_.find(node);
  if (session == sessions_.end() || session->second.link.get() != link) return false;
  session->second.link.reset();
  fail_calls(node);
  if (state_.cluster().node(node).online)
    state_.record(core::set_offline(state_.node(node), "its agent has disconnected"));
  return true;
}

void Sessions::tick(Clock::time_point now) {
  const auto elapsed = std::chrono::duration_cast<std::chrono::milliseconds>(now - last_tick_.value_or(now));
  last_tick_ = last_tick_.value_or(now) + elapsed;
  state_.loop().tick(elapsed);
  for (const auto& [node, view] : state_.cluster().nodes) {
    if (!view.online) fail_calls(node);
  }
}

void Sessions::publish() {
  for (auto& [node, session] : sessions_) {
    if (session.link) tell(node, session);
  }
}

void Sessions::tell(const std::string& node, Session& session) {
  v1::ControllerMessage message;
  v1::DesiredState& desired = *message.mutable_desired();
  desired = core::desired_state(node, state_.cluster());
  desired.set_sequence(session.told ? session.told->sequence() : 0);
  if (session.told && MessageDifferencer::Equals(*session.told, desired)) return;
  desired.set_sequence(desired.sequence() + 1);
  session.told = desired;
  session.link->send(std::move(message));
}

bool Sessions::send(const std::string& node, const v1::ControllerMessage& message) {
  const auto found = sessions_.find(node);
  if (found == sessions_.end() || !found->second.link || !state_.cluster().node(node).online) return false;
  found->second.link->send(message);
  return true;
}

void Sessions::begin_call(const std::shared_ptr<OpenCall>& call, const v1::ControllerMessage& message) {
  calls_[call->id] = call;
  if (!send(call->node, message)) fail_calls(call->node);
}

void Sessions::end_call(const OpenCall& call, bool cancel) {
  calls_.erase(call.id);
  v1::ControllerMessage message;
  message.set_cancel_call(call.id);
  if (cancel) send(call.node, message);
}

std::shared_ptr<OpenCall> Sessions::find_call(const std::string& node, const std::string& id) const {
  const auto found = calls_.find(id);
  return found != calls_.end() && found->second->node == node ? found->second : nullptr;
}

bool Sessions::has_call_for_blob(const std::string& node, const std::string& digest) const {
  return !digest.empty() && std::ranges::any_of(calls_, [&](const auto& it) {
    return it.second->node == node && it.second->blob == digest;
  });
}

void Sessions::fail_calls(const std::string& node) {
  for (const auto& [id, call] : calls_) {
    if (call->node != node || call->replies.closed()) continue;
    call->lost = true;
    v1::CallReply reply;
    *reply.mutable_fault() = core::to_fault(core::node_is_offline().value());
    call->replies.push_or_replace(std::move(reply));
    call->replies.close();
  }
}

v1::NodeStatus Sessions::status(const std::string& node, Clock::time_point now) const {
  const core::NodeView& view = state_.cluster().node(node);
  v1::NodeStatus status;
  status.set_name(view.node.name());
  status.set_online(view.online);
  status.set_head(view.head);
  status.set_drained(view.node.drained());
  status.set_gpu_clock_cap_mhz(view.node.gpu_clock_cap_mhz());
  core::add_fabric_results(state_.cluster(), view.node, status);
  *status.mutable_inventory() = view.report.inventory();
  if (view.online) *status.mutable_health() = view.report.health();
  if (const auto found = sessions_.find(node); found != sessions_.end()) {
    status.set_version(found->second.hello.version());
    if (found->second.refusal) *status.mutable_error() = core::to_fault(*found->second.refusal);
    if (const auto& heard = found->second.heard)
      status.set_heartbeat_age_seconds(std::chrono::duration<double>(now - *heard).count());
  }
  return status;
}

}  // namespace sparkd::daemon
