#include "cli/output/maintenance_json.h"

#include "cli/output/json_parts.h"
#include "core/doctor/selftest.h"

namespace sparkd::cli {
namespace {

Json check_json(const v1::Check& it) {
  return {{"level", core::lower(v1::Check::Level_Name(it.level()))},
          {"id", it.id()},
          {"subject", it.subject()},
          {"message", it.message()},
          {"evidence", it.evidence()},
          {"remedy", it.remedy()}};
}

}  // namespace

void print_json(const v1::Examination& examination, const std::string& bundle) {
  std::vector<v1::Check> findings;
  std::ranges::copy_if(examination.checks(), std::back_inserter(findings),
                       [](const v1::Check& it) { return it.level() != v1::Check::OK; });
  write({{"checks", list_of(examination.checks(), check_json)},
         {"findings", list_of(findings, check_json)},
         {"bundle", or_null(!bundle.empty(), bundle)}});
}

void print_json_selftest(const std::vector<v1::SelftestStep>& steps, const std::string& report) {
  const auto step_json = [](const v1::SelftestStep& it) {
    return Json{{"id", it.id()},
                {"subject", it.subject()},
                {"result", core::name_of(it.outcome())},
                {"detail", it.detail()},
                {"failure", fault_json(it.fault())}};
  };
  write({{"passed", std::ranges::none_of(steps, &v1::SelftestStep::has_fault)},
         {"steps", list_of(steps, step_json)},
         {"report", text_or_null(report)}});
}

void print_json_upgrade(const std::string& version, const std::vector<UpgradedNode>& nodes) {
  const auto node_json = [](const UpgradedNode& it) {
    return Json{{"name", it.name}, {"from", it.from}, {"result", it.result}};
  };
  write({{"version", version}, {"nodes", list_of(nodes, node_json)}});
}

void print_json_archive(const v1::ArchiveModelRequest& request, const v1::ClusterProgress& progress) {
  const auto node_json = [](const v1::NodeProgress& it) {
    return Json{{"name", it.node()},
                {"freed_bytes", it.archive().freed_bytes()},
                {"failure", fault_json(it.fault())},
                {"warnings", list_of(it.warnings())}};
  };
  std::vector<v1::NodeProgress> nodes(progress.nodes().begin(), progress.nodes().end());
  std::ranges::sort(nodes, {}, &v1::NodeProgress::node);
  write({{"model", request.model()}, {"folder", request.folder()}, {"nodes", list_of(nodes, node_json)}});
}

}  // namespace sparkd::cli
