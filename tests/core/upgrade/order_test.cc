#include "core/upgrade/order.h"

#include "core/text/text.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

class Upgrades : public ::testing::Test {
 protected:
  Upgrades() {
    status.set_version("0.9.0");
    for (const char* name : {"a", "b", "c"}) {
      v1::NodeStatus& added = *status.add_nodes();
      added.set_name(name);
      added.set_online(true);
      added.set_version("0.9.0");
      added.mutable_inventory()->set_architecture("aarch64");
    }
    node(0).set_head(true);
  }

  v1::NodeStatus& node(int index) { return *status.mutable_nodes(index); }
  std::string order() const {
    const Result<std::vector<NodeUpgrade>> upgrades = order_upgrades(status, packages);
    if (!upgrades) return error_of(upgrades);
    Strings steps;
    for (const NodeUpgrade& it : *upgrades)
      steps.push_back(it.node + ":" + (it.package != nullptr ? it.package->file : "-"));
    return join(steps, " ");
  }

  v1::ClusterStatus status;
  std::vector<Package> packages{{"arm.deb", "0.10.0", "arm64"}};
};

TEST_F(Upgrades, TheHeadComesLastAndWhatIsDoneIsLeft) {
  EXPECT_EQ(order(), "b:arm.deb c:arm.deb a:arm.deb");
  node(1).set_version("0.10.0");
  EXPECT_EQ(order(), "b:- c:arm.deb a:arm.deb");
}

TEST_F(Upgrades, EachArchitectureNeedsItsPackageOfTheSameVersion) {
  node(0).mutable_inventory()->set_architecture("x86_64");
  EXPECT_THAT(order(), HasSubstr("a: no package is for its architecture, amd64"));
  packages.push_back({"amd.deb", "0.10.1", "amd64"});
  EXPECT_THAT(order(), HasSubstr("different versions"));
  packages.back().version = "0.10.0";
  EXPECT_EQ(order(), "b:arm.deb c:arm.deb a:amd.deb");
}

TEST_F(Upgrades, WhatWouldStopItHalfwayRefusesItAtOnce) {
  node(2).set_version("0.11.0");
  EXPECT_THAT(order(), HasSubstr("c: it has version 0.11.0, which is newer"));
  node(2).set_version("0.1.0");
  EXPECT_THAT(order(),
              AllOf(HasSubstr("c: agents of version 0.1.0"), HasSubstr("apt install ./sparkd_0.10.0_arm64.deb")));
  node(2).set_online(false);
  EXPECT_THAT(order(), HasSubstr("c: the node is offline"));
}

TEST_F(Upgrades, AControllerThatNoNodeWouldUpgradeIsNotLeftBehind) {
  node(0).set_head(false);
  EXPECT_THAT(order(), HasSubstr("the controller has version 0.9.0"));
  status.set_version("0.10.0");
  EXPECT_EQ(order(), "a:arm.deb b:arm.deb c:arm.deb");
}

}  // namespace
}  // namespace sparkd::test
