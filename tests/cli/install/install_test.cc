#include "cli/install/existing_setup.h"
#include "cli/install/services.h"
#include "tests/support/folders.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace cli;

TEST(ServiceSettings, AChangeKeepsTheRestAndReadsBack) {
  for_all([](std::string value) {
    std::erase(value, '\n');
    const std::string text = with_settings("# mine\nA='x y'\nB=old\n", {{"B", value}});
    RC_ASSERT(text.starts_with("# mine\n"));
    RC_ASSERT((parse_settings(text) == ServiceSettings{{"A", "x y"}, {"B", value}}));
  });
}

TEST(ServiceSettings, AnOptionChangesAlone) {
  EXPECT_EQ(cli::with_option("--user a --fabric x", "--user", "b"), "--fabric x --user b");
  EXPECT_EQ(cli::with_option("--user=a", "--user", "b"), "--user b");
}

TEST(ExistingSetup, FindsSparkrunsDefaultCluster) {
  const TempFolder home;
  home.write(".config/sparkrun/clusters/a.yaml", "hosts: [one]");
  home.write(".config/sparkrun/clusters/b.yaml", "user: me\nhosts: [two, -oProxyCommand=x]\ncache_dir: ~/models");
  home.write(".config/sparkrun/clusters/.default", "b\n");
  const ExistingSetup found = detect_setup(home.path(), "");
  EXPECT_THAT(found.hosts, ElementsAre("me@two"));
  EXPECT_EQ(found.model_cache, home / "models");
}

TEST(ExistingSetup, FindsSparkVllmDockersNodes) {
  const TempFolder home;
  home.write("src/spark-vllm-docker/launch-cluster.sh", "");
  home.write("src/spark-vllm-docker/.env", "CLUSTER_NODES=\"192.0.2.1,192.0.2.2\"\n");
  const ExistingSetup found = detect_setup(home.path(), "/big/cache");
  EXPECT_THAT(found.hosts, ElementsAre("192.0.2.1", "192.0.2.2"));
  EXPECT_EQ(found.model_cache, "/big/cache");
}

}  // namespace
}  // namespace sparkd::test
