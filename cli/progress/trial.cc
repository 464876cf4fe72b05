#include "cli/progress/trial.h"

#include <future>

#include "cli/progress/start_progress.h"
#include "core/model/fault.h"

namespace sparkd::cli {
namespace {

// Returns nothing while the ranks are still being prepared.
std::optional<Result<>> outcome_of(const v1::GroupStatus& group) {
  if (group.has_fault()) return Failure(core::to_error(group.fault()));
  if (group.stage() != v1::Attempt::PREPARING) return fail("the trial was stopped", "try again");
  for (const v1::RankStatus& rank : group.ranks()) {
    if (rank.phase() == v1::Phase::UNKNOWN) return at(rank.node(), Result<>(Failure(core::to_error(rank.error()))));
  }
  const auto prepared = [](const v1::RankStatus& it) { return it.phase() == v1::Phase::PREPARED; };
  return std::ranges::all_of(group.ranks(), prepared) ? std::optional(Result<>()) : std::nullopt;
}

}  // namespace

Result<> with_trial(const Client& client, const LoadedBundle& loaded, std::optional<uint32_t> shell_rank,
                    const std::function<Result<>(const v1::WorkloadStatus&)>& use) {
  v1::TrialRequest request;
  *request.mutable_run() = loaded.request;
  if (shell_rank) request.set_shell_rank(*shell_rank);
  // The call stays open, and is read, for as long as the ranks are needed.
  std::promise<Result<v1::WorkloadStatus>> settled;
  std::future<Result<v1::WorkloadStatus>> result = settled.get_future();
  const std::jthread holder([&](const std::stop_token& stop) {
    std::optional<StartProgress> progress(loaded.request.name());
    bool reported = false;
    const auto each = [&](const v1::WorkloadStatus& status) {
      if (reported) return true;
      progress->show(client, status.groups(0));
      const std::optional<Result<>> outcome = outcome_of(status.groups(0));
      reported = outcome.has_value();
      if (reported) progress.reset();
      if (reported) settled.set_value(outcome->map([&] { return status; }));
      return true;
    };
    const Result<> ended = client.stream(&Api::Try, request, each, stop);
    if (!reported)
      settled.set_value(ended ? fail("the controller ended the trial", "try again") : Failure(ended.error()));
  });
  return use(TRY(result.get()));
}

}  // namespace sparkd::cli
