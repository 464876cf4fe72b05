#include "daemon/handlers/profiles.h"

#include "core/control/profiles.h"
#include "core/experiments/experiment.h"

namespace sparkd::daemon {
namespace {

Result<v1::Profile> find_profile(State& state, const std::string& name) {
  core::Strings names;
  for (v1::Profile& profile : TRY(state.store().profiles())) {
    if (profile.name() == name) return std::move(profile);
    names.push_back(profile.name());
  }
  return bad_input(fmt::format("there is no profile `{}`{}", name, core::did_you_mean(name, names)),
                   "`sparkd profile list` shows them, and `sparkd profile save NAME` makes one of what runs");
}

}  // namespace

Result<v1::Profiles> list_profiles(State& state) {
  v1::Profiles list;
  for (v1::Profile& profile : TRY(state.store().profiles())) {
    profile.set_in_use(core::is_in_use(state.cluster(), state, profile));
    for (v1::Profile::Member& member : *profile.mutable_members()) {
      v1::Revision shown;
      shown.set_number(member.revision().number());
      shown.mutable_launch()->set_model(member.revision().launch().model());
      *member.mutable_revision() = std::move(shown);
      member.clear_group();
    }
    *list.add_profiles() = std::move(profile);
  }
  return list;
}

Result<v1::Profiles> save_profile(State& state, const ExperimentRegistry& experiments, const std::string& name) {
  core::Strings measured;
  for (const auto& [own, experiment] : experiments.all()) measured.push_back(core::engine_of(experiment));
  v1::Profile profile = TRY(core::make_profile(state.cluster(), state, name, measured));
  profile.set_saved_unix_ms(state.unix_ms());
  TRY(state.store().set_profile(profile));
  state.record(core::EventType::kProfile, "", fmt::format("the profile {} is saved", name), v1::Event::INFO);
  return list_profiles(state);
}

Result<v1::Profiles> remove_profile(State& state, const std::string& name) {
  TRY(find_profile(state, name));
  TRY(state.store().remove_profile(name));
  state.record(core::EventType::kProfile, "", fmt::format("the profile {} is removed", name), v1::Event::INFO);
  return list_profiles(state);
}

Result<v1::ProfileReply> use_profile(State& state, const std::string& name) {
  core::ProfileUse use = TRY(core::use_profile(state.cluster(), state, TRY(find_profile(state, name))));
  TRY(state.apply(std::move(use.decision)));
  v1::ProfileReply reply;
  for (const auto& [own, intent] : use.members) {
    v1::ProfileReply::Member& member = *reply.add_members();
    member.set_name(own);
    *member.mutable_intent() = intent;
  }
  reply.mutable_stopped()->Assign(use.stopped.begin(), use.stopped.end());
  return reply;
}

}  // namespace sparkd::daemon
