#include "daemon/control/output_collector.h"

#include "core/model/fault.h"
#include "core/reconcile/jobs.h"
#include "daemon/control/agent_call.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

// Returns a rank's outputs as an archive. An error of kind kUnavailable is worth another try.
Result<std::string> fetch_outputs(const ControlHandle& control, const core::Uncollected& which,
                                  const std::stop_token& stop) {
  v1::Call request;
  request.mutable_outputs()->set_group(which.group);
  request.mutable_outputs()->set_attempt(which.attempt);
  AgentCall call(control, which.node, request);
  std::string archive;
  archive.reserve(platform::BlobStore::kMaxBlobBytes);  // Growing would hold it twice.
  while (archive.size() <= platform::BlobStore::kMaxBlobBytes) {
    const v1::CallReply reply = TRY(call.await(60s, [&] { return stop.stop_requested(); }));
    if (!reply.has_output()) return archive;
    archive += reply.output().data();
  }
  return fail("they are larger than the limit of 256 MiB", "for large results, mount a folder with -v");
}

bool collect(const ControlHandle& control, const platform::BlobStore& blobs, const core::Uncollected& which,
             const std::stop_token& stop) {
  v1::RankResult result;
  const Result<> stored = fetch_outputs(control, which, stop).and_then([&](const std::string& archive) -> Result<> {
    if (!archive.empty()) result.set_output_digest(TRY(blobs.put(archive)));
    result.set_output_bytes(archive.size());
    return {};
  });
  if (!stored && stored.error().kind == Error::Kind::kUnavailable) return false;
  if (!stored) *result.mutable_output_fault() = core::to_fault(stored.error());
  return control.call([&](State& state) {
    const std::optional<core::Change> change = core::note_outputs(state.cluster(), which, result);
    return !change || state.loop().commit({*change}).has_value();
  });
}

}  // namespace

std::jthread collect_outputs(const ControlHandle& control, const platform::BlobStore& blobs) {
  return control.watch([control, &blobs](const std::stop_token& stop) {
    const std::vector<core::Uncollected> due = control.read([](const core::Cluster& cluster) {
      return cluster.held ? std::vector<core::Uncollected>() : core::uncollected_outputs(cluster);
    });
    for (const core::Uncollected& which : due) {
      if (!which.image && !collect(control, blobs, which, stop)) platform::pause(stop, 1s);
    }
  });
}

}  // namespace sparkd::daemon
