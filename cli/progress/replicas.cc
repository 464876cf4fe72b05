#include "cli/progress/replicas.h"

#include "cli/output/terminal.h"
#include "cli/progress/waiting.h"
#include "core/reconcile/serving.h"

namespace sparkd::cli {

core::Strings with_replicas(const v1::ClusterStatus& status, const std::string& name) {
  core::Strings names{name};
  for (const v1::WorkloadStatus& it : status.workloads()) {
    if (!name.empty() && it.serving().replica_of() == name && it.phase() != v1::Phase::REMOVING)
      names.push_back(it.name());
  }
  return names;
}

Result<std::vector<Started>> start_each(const Client& client, const core::Strings& names, bool detached,
                                        const std::function<Result<v1::IntentReply>(const std::string&)>& ask,
                                        bool rolls_back) {
  std::vector<Started> all;
  size_t seen = 0;
  const auto see_through = [&]() -> Result<> {
    for (; seen < all.size(); ++seen) {
      if (names.size() > 1 && !detached) note(names[seen] + ":");
      Result<v1::WorkloadStatus> started = see_start_through(client, names[seen], all[seen].intent, detached);
      if (!started && rolls_back) return see_rollback_through(client, names[seen], all[seen].intent, started.error());
      all[seen].workload = TRY(std::move(started));
    }
    return {};
  };
  for (const std::string& name : names) {
    if (!all.empty() && !TRY(status_of(client, name)).endpoint().empty()) TRY(see_through());
    Result<v1::IntentReply> intent = ask(name);
    if (!intent && !all.empty())
      intent.error().place = intent.error().place.empty() ? name : name + ", " + intent.error().place;
    all.emplace_back().intent = TRY(std::move(intent));
  }
  TRY(see_through());
  return all;
}

std::vector<v1::RunRequest> requests_of(const LoadedBundle& loaded) {
  std::vector<v1::RunRequest> requests(loaded.resolved.replicas, loaded.request);
  for (uint32_t number = 2; number <= requests.size(); ++number) {
    requests[number - 1].set_name(core::replica_name(loaded.request.name(), number));
    requests[number - 1].mutable_bundle()->mutable_options()->set_replica(number);
  }
  return requests;
}

Result<std::vector<Started>> deploy(const Client& client, const LoadedBundle& loaded, bool detached) {
  const std::vector<v1::RunRequest> requests = requests_of(loaded);
  core::Strings names;
  for (const v1::RunRequest& request : requests) names.push_back(request.name());
  const auto run = [&](const std::string& name) {
    return client.call(&Api::Run, *std::ranges::find(requests, name, &v1::RunRequest::name))
        .map([&](v1::IntentReply intent) {
          if (name == names.front()) intent.mutable_warnings()->Add(loaded.warnings.begin(), loaded.warnings.end());
          return intent;
        });
  };
  std::vector<Started> all = TRY(start_each(client, names, detached, run, loaded.request.rollback_on_failure()));
  core::Strings surplus = with_replicas(TRY(client.status()), names.front());
  std::erase_if(surplus, [&](const std::string& it) { return core::has(names, it); });
  for (const std::string& name : surplus) {
    TRY(client.remove(name));
    note("Removing " + name);
  }
  if (detached || surplus.empty()) return all;
  for (const std::string& warning : TRY(await_end(client, surplus))) warn(warning);
  return all;
}

void print_outcomes(const std::vector<Started>& all, bool json) {
  for (const Started& it : all) {
    if (!json || &it == all.data()) print_outcome(it.workload, it.intent, json);
  }
}

}  // namespace sparkd::cli
