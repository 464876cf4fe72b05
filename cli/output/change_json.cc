#include "cli/output/change_json.h"

#include "cli/output/json_parts.h"

namespace sparkd::cli {

void print_json(const std::string& deployment, const v1::RunDiff& diff) {
  write({{"name", deployment},
         {"action", core::lower(v1::RunDiff::Action_Name(diff.action()))},
         {"changes", list_of(diff.changes())},
         {"warnings", list_of(diff.warnings())}});
}

void print_json(const v1::Profiles& profiles) {
  const auto member_json = [](const v1::Profile::Member& it) {
    return Json{{"name", it.name()},
                {"revision", it.revision().number()},
                {"model", it.revision().launch().model()},
                {"replica_of", text_or_null(it.replica_of())},
                {"asleep", it.asleep()}};
  };
  const auto profile_json = [&](const v1::Profile& it) {
    return Json{{"name", it.name()},
                {"saved_unix_ms", it.saved_unix_ms()},
                {"in_use", it.in_use()},
                {"deployments", list_of(it.members(), member_json)}};
  };
  write({{"profiles", list_of(profiles.profiles(), profile_json)}});
}

void print_json(const std::string& profile, const v1::ProfileReply& reply, const v1::ClusterStatus& status) {
  Json deployments = Json::array();
  for (const v1::WorkloadStatus& workload : status.workloads()) {
    const auto member = std::ranges::find(reply.members(), workload.name(), &v1::ProfileReply::Member::name);
    if (member == reply.members().end()) continue;
    Json& json = deployments.emplace_back(core::workload_json(workload));
    json["unchanged"] = member->intent().unchanged();
    json["changes"] = list_of(member->intent().changes());
    json["warnings"] = list_of(member->intent().warnings());
  }
  write({{"name", profile}, {"deployments", deployments}, {"stopped", list_of(reply.stopped())}});
}

void print_json(const std::vector<ModRow>& mods) {
  const auto mod_json = [](const ModRow& it) {
    return Json{{"name", it.name}, {"folder", it.folder}, {"description", it.description}};
  };
  write({{"mods", list_of(mods, mod_json)}});
}

}  // namespace sparkd::cli
