#include "core/reconcile/status.h"

#include <gtest/gtest.h>

#include "tests/support/cluster.h"

namespace sparkd::test {
namespace {

TEST(WorkloadStatus, TellsAMoveFromAnUpdate) {
  v1::Workload workload;
  v1::Group& old = *workload.add_groups();
  old.set_role(v1::Group::PREDECESSOR);
  old.set_revision(1);
  old.add_nodes("spark-1");
  old.mutable_attempt()->set_stage(v1::Attempt::READY);
  v1::Group& next = *workload.add_groups();
  next.set_role(v1::Group::TARGET);
  next.add_nodes("spark-2");
  const auto reason = [&](uint32_t revision, v1::Attempt::Stage stage) {
    next.set_revision(revision);
    next.mutable_attempt()->set_stage(stage);
    return core::workload_status(cluster_of(2), workload, 0).reason();
  };
  EXPECT_EQ(reason(1, v1::Attempt::PREPARING), "revision 1 is moving, and serves until its new ranks are prepared");
  EXPECT_EQ(reason(2, v1::Attempt::PREPARING), "revision 1 serves until revision 2 is prepared");
  EXPECT_EQ(reason(2, v1::Attempt::RELEASED), "revision 1 serves until revision 2 is ready");
}

}  // namespace
}  // namespace sparkd::test
