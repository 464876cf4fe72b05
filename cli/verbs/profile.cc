#include "cli/progress/profiles.h"
#include "cli/progress/waiting.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

struct ProfileOptions : JsonOptions {
  Text name = required("NAME", "The profile");
};

struct UseProfileOptions : ProfileOptions {
  Flag detach = detach_flag();
};

std::string members_text(const v1::Profile& profile) {
  core::Strings parts;
  for (const v1::Profile::Member& member : profile.members()) {
    const auto further = std::ranges::count(profile.members(), member.name(), &v1::Profile::Member::replica_of);
    if (std::ranges::count(profile.members(), member.replica_of(), &v1::Profile::Member::name) > 0) continue;
    parts.push_back(member.name() + (further > 0 ? fmt::format(" ({} replicas)", further + 1) : "") +
                    (member.asleep() ? " (on demand)" : ""));
  }
  return core::join(parts, ", ");
}

v1::Profile profile_named(const v1::Profiles& all, const std::string& name) {
  const auto found = std::ranges::find(all.profiles(), name, &v1::Profile::name);
  return found != all.profiles().end() ? *found : v1::Profile();
}

Result<> save_profile(const ProfileOptions& options) {
  const Client client = TRY(find_controller());
  const v1::Profile earlier = profile_named(TRY(client.call(&Api::ListProfiles)), options.name);
  const v1::Profiles all = TRY(client.call(&Api::SaveProfile, named(options.name)));
  const std::string members = members_text(profile_named(all, options.name));
  if (!earlier.name().empty() && members_text(earlier) != members)
    note(fmt::format("Until now, {} had {}.", options.name, members_text(earlier)));
  return print_result(all, options.json, fmt::format("{} is saved, with {}", options.name, members));
}

Result<> list_profiles(const JsonOptions& options) {
  const v1::Profiles all = TRY(TRY(find_controller()).call(&Api::ListProfiles));
  std::vector<core::Strings> rows{{"PROFILE", "IN USE", "SAVED", "DEPLOYMENTS"}};
  for (const v1::Profile& it : all.profiles())
    rows.push_back({it.name(), it.in_use() ? "yes" : "no", local_time(it.saved_unix_ms()), members_text(it)});
  return print_result(all, options.json,
                      rows.size() > 1 ? table(rows) : "No profiles. `sparkd profile save NAME` stores what runs.");
}

Result<> remove_profile(const ProfileOptions& options) {
  return print_result(TRY(TRY(find_controller()).call(&Api::RemoveProfile, named(options.name))), options.json,
                      options.name + " is removed; its deployments are left as they are");
}

Result<> use_profile(const UseProfileOptions& options) {
  const Client client = TRY(find_controller(LocalCluster::kResume));
  const v1::Profile profile = profile_named(TRY(client.call(&Api::ListProfiles)), options.name);
  const v1::ProfileReply reply = TRY(client.call(&Api::UseProfile, named(options.name)));
  TRY(follow_profile(client, profile, reply, options.detach));
  const v1::ClusterStatus status = TRY(client.status());
  if (options.json) return print_json_result(options.name, reply, status);
  for (const std::string& name : reply.stopped()) {
    const auto is_member = [&](const v1::Profile::Member& it) { return it.name() == name; };
    if (!options.detach && std::ranges::none_of(profile.members(), is_member))
      print_outcome(find_workload(status, name), {}, false);
  }
  for (const v1::ProfileReply::Member& member : reply.members())
    print_outcome(find_workload(status, member.name()), member.intent(), false);
  return {};
}

}  // namespace

Verb profile_verb() {
  return verb_group(
      "profile", "Keep sets of deployments, and switch between them",
      {{"save", "Store the deployments that run now, with their revisions and nodes", save_profile,
        "It replaces a profile of that name."},
       {"use", "Return to a profile's deployments, and stop the others", use_profile,
        "The present ones serve until all of the profile is prepared, and stay if that fails. Nothing is deleted."},
       {"list", "List the profiles", list_profiles},
       {"rm", "Delete a profile, and leave its deployments as they are", remove_profile}});
}

}  // namespace sparkd::cli
