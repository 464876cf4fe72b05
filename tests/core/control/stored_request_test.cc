#include "core/control/stored_request.h"

#include "core/control/profiles.h"
#include "core/recipe/recipe.h"
#include "tests/support/controller.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

class StoredRequests : public ::testing::Test {
 protected:
  v1::IntentReply run(const v1::DeployRequest& request) {
    return must(controller.loop->apply(must(core::run_deployment(controller.cluster, controller, request))));
  }
  v1::DeployRequest stored() { return must(core::stored_request(controller.cluster, controller, "m")); }
  v1::Group& target() { return *core::find_group(controller.cluster.workloads.at("m"), v1::Group::TARGET); }

  MemoryController controller{cluster_of(3)};
};

TEST_F(StoredRequests, HoldWhatWasLastAskedForEvenIfThatRestartedNothing) {
  run(request_of("m", "a", ""));
  v1::DeployRequest again = request_of("m", "a", "on_demand: true");
  again.mutable_bundle()->mutable_origin()->set_reference("/moved.yaml");
  EXPECT_TRUE(run(again).unchanged());
  EXPECT_EQ(target().revision(), 1);
  EXPECT_EQ(stored().bundle().SerializeAsString(), again.bundle().SerializeAsString());
}

TEST_F(StoredRequests, HaveTheSettingsThatWereStoredWithoutABundle) {
  run(request_of("m", "a", "expose: lan, replicas: 1"));
  v1::Serving& serving = *target().mutable_outcome()->mutable_serving();
  serving.set_on_demand(true);
  serving.set_idle_timeout_s(60);
  serving.set_drain_timeout_s(0);
  serving.set_expose(v1::Serving::USUAL);
  EXPECT_EQ(must(core::parse_recipe(stored().bundle())).serving.DebugString(), serving.DebugString());
  EXPECT_THAT(run(stored()).notes(), IsEmpty());
}

TEST_F(StoredRequests, AreOnlyOfAFirstReplica) {
  run(request_of("m", "a", "replicas: 2"));
  v1::DeployRequest second = request_of("m.replica-2", "a", "replicas: 2");
  second.mutable_bundle()->mutable_options()->set_replica(2);
  run(second);
  EXPECT_THAT(error_of(core::stored_request(controller.cluster, controller, "m.replica-2")),
              HasSubstr("name m itself"));
  EXPECT_THAT(error_of(core::make_profile(controller.cluster, controller, "p")), HasSubstr("m is being replaced"));
}

TEST_F(StoredRequests, KeepTheImageAndTheCommitWhileTheirNamesStay) {
  run(request_of("m", "a", ""));
  target().mutable_outcome()->set_model_commit("c0ffee");
  (*target().mutable_outcome()->mutable_images())[target().nodes(0)].set_identity("first");
  v1::DeployRequest request = request_of("m", "b", "");
  request.set_keeps_versions(true);
  run(request);
  EXPECT_EQ(target().attempt().plan().ranks(0).spec().pinned_image().identity(), "first");
  request.mutable_bundle()->mutable_options()->set_image("other");
  run(request);
  EXPECT_EQ(target().outcome().model_commit(), "c0ffee");
  EXPECT_THAT(target().outcome().images(), IsEmpty());
  v1::Setting& model = *request.mutable_bundle()->mutable_options()->add_overrides();
  model.set_key("model");
  model.set_value("org/other");
  run(request);
  EXPECT_EQ(target().outcome().model_commit(), "");
}

}  // namespace
}  // namespace sparkd::test
