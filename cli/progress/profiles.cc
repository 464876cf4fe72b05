#include "cli/progress/profiles.h"

#include "cli/output/terminal.h"
#include "cli/progress/start_progress.h"
#include "cli/progress/waiting.h"
#include "core/model/fault.h"

namespace sparkd::cli {
namespace {

using ProfileMember = v1::ProfileReply::Member;

// Empty once the attempt is no more.
v1::GroupStatus group_of(const v1::ClusterStatus& status, const ProfileMember& member) {
  const std::string& attempt = member.intent().attempt();
  if (attempt.empty()) return {};
  for (const v1::WorkloadStatus workload = find_workload(status, member.name());
       const v1::GroupStatus& it : workload.groups()) {
    if (it.attempt() == attempt || it.next_attempt() == attempt || it.replaces() == attempt) return it;
  }
  return {};
}

Result<> await_prepared(const Client& client, const ProfileMember& member) {
  StartProgress progress(member.name(), StartProgress::Warnings::kLeftOut);
  return watch_until(client, [&](const Client& current, const v1::ClusterStatus& status) {
    const v1::GroupStatus group = group_of(status, member);
    if (group.next_attempt() == member.intent().attempt()) return false;
    const auto is_prepared = [](const v1::RankStatus& it) { return it.phase() == v1::Phase::PREPARED; };
    if (group.stage() != v1::Attempt::PREPARING || std::ranges::all_of(group.ranks(), is_prepared)) return true;
    progress.show(current, group);
    return false;
  });
}

// One failure calls the other starts off, and only its own error says why.
Failure report_failures(const v1::ClusterStatus& status, const v1::Profile& profile, const v1::ProfileReply& reply,
                        std::map<std::string, Error> errors) {
  std::map<std::string, Error> causes;
  for (const ProfileMember& member : reply.members()) {
    if (const v1::GroupStatus group = group_of(status, member); group.has_fault())
      causes[member.name()] = errors.contains(member.name()) ? errors[member.name()] : core::to_error(group.fault());
  }
  core::Strings failed;
  for (auto& [name, error] : causes.empty() ? errors : causes) {
    error.place = error.place.empty() ? name : name + ", " + error.place;
    print_error(error);
    failed.push_back(name);
  }
  core::Strings serving;
  for (const v1::WorkloadStatus& it : status.workloads()) {
    if (!it.endpoint().empty()) serving.push_back(it.name());
  }
  return fail(
      fmt::format("the profile {} is not in use, since {} did not start; {}", profile.name(), core::join(failed, ", "),
                  serving.empty() ? "nothing serves" : "what serves is " + core::join(serving, ", ")),
      "mend what is told above and use it again, or use another from `sparkd profile list`");
}

}  // namespace

Result<> follow_profile(const Client& client, const v1::Profile& profile, const v1::ProfileReply& reply,
                        bool detached) {
  const core::Strings stopped(reply.stopped().begin(), reply.stopped().end());
  core::Strings starting;
  for (const ProfileMember& member : reply.members()) {
    TRY(see_start_through(client, member.name(), member.intent(), true));
    if (!member.intent().unchanged()) starting.push_back(member.name());
  }
  if (!starting.empty() && !stopped.empty())
    note(fmt::format("Preparing {}, and then stopping {}.", core::join(starting, ", "), core::join(stopped, ", ")));
  if (detached) return {};
  for (const ProfileMember& member : reply.members()) {
    if (core::has(starting, member.name())) TRY(await_prepared(client, member));
  }
  std::map<std::string, Error> errors;
  for (const ProfileMember& member : reply.members()) {
    const auto saved = std::ranges::find(profile.members(), member.name(), &v1::Profile::Member::name);
    v1::IntentReply intent;
    intent.set_attempt(member.intent().attempt());
    intent.set_unchanged(member.intent().unchanged());
    // One that is only stored is never released, so all that can come of it is a fault.
    if (saved != profile.members().end() && saved->asleep() && !group_of(TRY(client.status()), member).has_fault())
      continue;
    if (const auto started = see_start_through(client, member.name(), intent, false); !started)
      errors[member.name()] = started.error();
  }
  if (!errors.empty()) return report_failures(TRY(client.status()), profile, reply, errors);
  for (const std::string& warning : TRY(await_end(client, stopped))) warn(warning);
  return {};
}

}  // namespace sparkd::cli
