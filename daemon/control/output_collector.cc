#include "daemon/control/output_collector.h"

#include "core/model/fault.h"
#include "core/reconcile/jobs.h"
#include "daemon/control/agent_call.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

// An error of kind kUnavailable is worth another try.
Result<std::string> fetch(Controller& controller, const core::Uncollected& which, const std::stop_token& stop) {
  v1::Call request;
  request.mutable_outputs()->set_group(which.group);
  request.mutable_outputs()->set_attempt(which.attempt);
  RemoteCall call(controller, which.node, request);
  std::string archive;
  archive.reserve(platform::BlobStore::kMaxBlobBytes);  // Growing would hold it twice.
  while (archive.size() <= platform::BlobStore::kMaxBlobBytes) {
    const v1::CallReply reply = TRY(call.await(60s, [&] { return stop.stop_requested(); }));
    if (!reply.has_output()) return archive;
    archive += reply.output().data();
  }
  return fail("they are larger than the limit of 256 MiB", "for large results, mount a folder with -v");
}

bool collect(Controller& controller, const core::Uncollected& which, const std::stop_token& stop) {
  v1::RankResult result;
  const Result<> kept = fetch(controller, which, stop).and_then([&](const std::string& archive) -> Result<> {
    if (!archive.empty()) result.set_output_digest(TRY(controller.blobs.put(archive)));
    result.set_output_bytes(archive.size());
    return {};
  });
  if (!kept && kept.error().kind == Error::Kind::kUnavailable) return false;
  if (!kept) *result.mutable_output_fault() = core::to_fault(kept.error());
  return controller.loop.call([&] {
    const std::optional<core::Change> change = core::note_outputs(controller.state.cluster(), which, result);
    return !change || controller.state.commit(*change).has_value();
  });
}

}  // namespace

std::jthread collect_outputs(Controller& controller) {
  return std::jthread([&controller](const std::stop_token& stop) {
    const std::stop_callback wake(stop, [&] { controller.changes.notify(); });
    for (uint64_t seen = 0; !stop.stop_requested(); controller.changes.wait(seen, 1s)) {
      const std::vector<core::Uncollected> due = controller.loop.call([&] {
        const core::Cluster& cluster = controller.state.cluster();
        return cluster.held ? std::vector<core::Uncollected>() : core::uncollected_outputs(cluster);
      });
      for (const core::Uncollected& which : due) {
        if (!collect(controller, which, stop)) platform::pause(stop, 1s);
      }
    }
  });
}

}  // namespace sparkd::daemon
