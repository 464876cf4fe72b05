#include "core/model/secrets.h"
#include "core/plan/hub_access.h"
#include "core/plan/stored_secrets.h"
#include "core/plan/variables.h"
#include "daemon/handlers/handlers.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

// Returns whether a start of the group would now get a value that its ranks do not have.
bool is_outdated_in(const v1::Group& group, const v1::Launch& launch, const v1::Secret& secret) {
  const auto holds = [&](const v1::Variable& it) { return it.secret() && it.value() == secret.value(); };
  core::Environment given{{secret.name(), secret.value()}};
  if (group.attempt().plan().foreign_hub()) given = core::without_hub_tokens(given);
  return std::ranges::any_of(core::with_secrets(launch, given).env(), holds) &&
         std::ranges::none_of(group.attempt().plan().ranks(0).release().env(), holds);
}

// Lists what needs the secret. Without its key, an engine would serve anyone after the next restart.
Result<core::Strings> users_of(State& state, const std::string& secret) {
  core::Strings users;
  for (const auto& [name, workload] : state.cluster().workloads) {
    const v1::Group* group = core::find_group(workload, v1::Group::TARGET);
    if (workload.kind() == v1::Workload::SERVICE && group != nullptr && group->revision() > 0 &&
        core::names_secret(*TRY(state.launch(name, group->revision())), secret))
      users.push_back("the deployment " + name);
  }
  for (const v1::Profile& profile : TRY(state.store().profiles())) {
    if (std::ranges::any_of(profile.members(), [&](const v1::Profile::Member& it) {
          return core::names_secret(it.revision().launch(), secret);
        }))
      users.push_back("the profile " + profile.name());
  }
  for (const auto& [name, alias] : TRY(state.store().gateway_config()).aliases) {
    if (alias.api_key_secret() == secret) users.push_back("the alias " + name);
  }
  return users;
}

}  // namespace

Result<v1::Secrets> list_secrets(State& state) {
  v1::Secrets list;
  for (v1::Secret& secret : TRY(state.store().secrets())) {
    for (const auto& [name, workload] : state.cluster().workloads) {
      const v1::Group* group = core::find_group(workload, v1::Group::TARGET);
      if (group == nullptr || group->revision() == 0 || !core::is_live(group->attempt())) continue;
      if (is_outdated_in(*group, *TRY(state.launch(name, group->revision())), secret)) secret.add_outdated_in(name);
    }
    for (const std::string& user : TRY(users_of(state, secret.name()))) secret.add_needed_by(user);
    secret.clear_value();
    *list.add_secrets() = std::move(secret);
  }
  return list;
}

Result<v1::Secrets> set_secret(State& state, v1::Secret secret) {
  constexpr size_t kMaxValueBytes = 65536;
  constexpr size_t kMaxNameLength = 200;
  if (!core::is_variable_name(secret.name()) || secret.name().size() > kMaxNameLength ||
      core::is_reserved_variable(secret.name()))
    return bad_input("this cannot be a secret's name",
                     "name it like a variable, such as HF_TOKEN, and give the value on standard input");
  const std::string& value = secret.value();
  if (value.size() < core::Masker::kMinSecretLength || value.size() > kMaxValueBytes ||
      core::contains(value, {"\0", 1}))
    return bad_input("a secret has from 4 bytes to 64 KiB, and no zero byte",
                     "a shorter one could not be masked in logs; check the value", secret.name());
  secret.set_changed_unix_ms(platform::unix_ms());
  secret.clear_outdated_in();
  secret.clear_needed_by();
  TRY(state.store().set_secret(secret));
  state.record(core::EventType::kSecret, "", fmt::format("the secret {} is set", secret.name()), v1::Event::INFO);
  return list_secrets(state);
}

Result<v1::Secrets> remove_secret(State& state, const std::string& name, bool force) {
  if (std::ranges::count(TRY(state.store().secrets()), name, &v1::Secret::name) == 0)
    return bad_input(fmt::format("there is no secret `{}`", name), "`sparkd secret list` shows their names");
  if (const core::Strings users = TRY(users_of(state, name)); !force && !users.empty())
    return bad_input(users.front() + " names this secret", "change or remove that first, or pass --yes", name);
  TRY(state.store().remove_secret(name));
  state.record(core::EventType::kSecret, "", fmt::format("the secret {} is removed", name), v1::Event::INFO);
  return list_secrets(state);
}

}  // namespace sparkd::daemon
