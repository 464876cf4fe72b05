#include "core/doctor/selftest.h"

#include "core/doctor/report.h"
#include "core/text/sizes.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

std::string row_of(const v1::SelftestStep& step) {
  return name_of(step.outcome()) + ": " + step.detail();
}

TEST(Selftest, ALinkPassesOnlyWithAGoodRdmaFigure) {
  v1::LinkResult link;
  link.set_expected_bits_per_second(100e9);
  link.set_tcp_bits_per_second(90e9);
  link.set_note("install perftest");
  EXPECT_EQ(row_of(judge_link(link)), "skipped: install perftest");
  link.set_rdma_bits_per_second(13e9);
  EXPECT_EQ(row_of(judge_link(link)), "failed: 13 Gb/s, where about 100 Gb/s is usual");
  link.set_rdma_bits_per_second(109e9);
  link.set_rdma_latency_seconds(1.5e-6);
  EXPECT_EQ(row_of(judge_link(link)), "passed: 109 Gb/s, 1.50 µs");
  link.set_error("no route");
  EXPECT_EQ(row_of(judge_link(link)), "failed: no route");
}

TEST(Selftest, NcclPassesOnlyIfItRanRightAndFast) {
  v1::ProbeRecord record;
  EXPECT_EQ(judge_nccl(record).outcome(), v1::SelftestStep::SKIPPED);
  record.mutable_result()->set_verdict(v1::NcclResult::FAILED);
  EXPECT_EQ(judge_nccl(record).outcome(), v1::SelftestStep::FAILED);
  record.mutable_result()->set_verdict(v1::NcclResult::PASSED);
  EXPECT_EQ(judge_nccl(record).outcome(), v1::SelftestStep::PASSED);
  record.set_slow(true);
  EXPECT_EQ(judge_nccl(record).outcome(), v1::SelftestStep::FAILED);
}

TEST(Selftest, AGpuThatNvmlCannotReadFails) {
  v1::NodeStatus node;
  EXPECT_EQ(judge_nvml(node).outcome(), v1::SelftestStep::SKIPPED);
  node.mutable_inventory()->set_gpus(1);
  EXPECT_EQ(row_of(judge_nvml(node)), "failed: NVML lists no GPU");
  node.mutable_health()->mutable_nvml()->add_gpus()->set_celsius(40);
  EXPECT_THAT(row_of(judge_nvml(node)), HasSubstr("failed: NVML leaves out"));
}

TEST(Selftest, AStepNeedsItsShareAboveTheFloorAndNoOtherStart) {
  v1::ClusterStatus status;
  v1::NodeStatus& node = *status.add_nodes();
  node.set_name("a");
  node.mutable_health()->set_memory_total_bytes(120 * kGiB);
  node.mutable_health()->mutable_guard()->set_floor_bytes(kGiB);
  node.mutable_health()->set_memory_available_bytes(13 * kGiB);
  v1::WorkloadStatus& other = *status.add_workloads();
  other.add_groups()->add_ranks()->set_node("a");
  other.set_phase(v1::Phase::READY);
  EXPECT_EQ(lack_of_room(status, {"a"}, 0.1), "");
  node.mutable_health()->set_memory_available_bytes(12 * kGiB);
  EXPECT_THAT(lack_of_room(status, {"a"}, 0.1), HasSubstr("12.0 GiB available, and the step needs 13.0 GiB"));
  other.set_phase(v1::Phase::STARTING);
  EXPECT_THAT(lack_of_room(status, {"a"}, 0.01), HasSubstr("another workload is starting"));
  EXPECT_EQ(lack_of_room(status, {"b"}, 0.1), "");
}

TEST(Selftest, ACableThatCannotBeUsedFailsAndAnOldTestResultDoesNot) {
  Checks checks;
  checks.error({"link-test", "a", "it has failed its test"});
  v1::Examination examination;
  *examination.add_checks() = checks.all.back();
  EXPECT_EQ(judge_checks(examination).outcome(), v1::SelftestStep::PASSED);
  EXPECT_FALSE(judge_cabling(examination));
  checks.warn({"no-address", "a", "en0 has no IPv4 address"});
  *examination.add_checks() = checks.all.back();
  EXPECT_EQ(row_of(judge_cabling(examination).value_or(v1::SelftestStep())), "failed: en0 has no IPv4 address");
}

TEST(Selftest, ItsReportNamesNoSecretAddressHostOrDeployment) {
  DoctorInput input;
  input.status.mutable_settings()->set_hub_mirror("http://cellar:8080");
  input.status.add_workloads()->set_name("diary");
  v1::NodeStatus& node = *input.status.add_nodes();
  node.set_name("left");
  node.set_online(true);
  node.mutable_inventory()->set_address("192.168.1.7");
  input.visits["left"].checkup->set_host_name("attic.example");
  Checks checks;
  checks.ok("online", "left", "online at 192.168.1.7");
  checks.warn({"deployment", "diary", "it has failed"});
  Error error = fail("the engine exited", "see cellar", "rank 0 on left").value();
  error.output = {"attic:7:7 NCCL WARN study refuses hunter22 and hf_abcdefghijklmnopqrs in /home/kim"};
  const std::string report = selftest_report_of(input, checks.all, {finished_step("model", "left", Failure(error))},
                                                "study", Masker(Strings{"hunter22"}));
  EXPECT_THAT(report, AllOf(HasSubstr("rank 0 on node-1: the engine exited"), HasSubstr("node-1:7:7 NCCL WARN")));
  EXPECT_THAT(report, HasSubstr("STEP       WHERE   RESULT   DETAIL\nmodel      node-1  failed   rank 0"));
  for (const char* word : {"left", "attic", "study", "cellar", "diary", "192.168", "hunter22", "hf_a", "kim"})
    EXPECT_THAT(report, Not(HasSubstr(word)));
}

}  // namespace
}  // namespace sparkd::test
