// From two Sparks' sysfs and a recipe to what each node's Docker is asked for.
#include "agent/runtime/docker/container_request.h"
#include "agent/host/host_stats.h"
#include "agent/host/inventory.h"
#include "agent/runtime/docker/json.h"
#include "tests/support/plans.h"
#include "tests/support/spark_tree.h"

namespace sparkd::test {
namespace {

using agent::Json;

constexpr const char* kRecipe = R"(
recipe_version: "1"
model: Intel/Qwen3.5-122B-A10B-int4-AutoRound
container: vllm-node-tf5
cluster_only: true
defaults: {port: 8000, host: 0.0.0.0, tensor_parallel: 2, gpu_memory_utilization: 0.70}
env:
  VLLM_MARLIN_USE_ATOMIC_ADD: 1
  VLLM_TUNED_CONFIG_FOLDER: /root/.cache/huggingface/moe
  HF_TOKEN: hf_secret
command: |
  vllm serve {model} --host {host} --port {port} -tp {tensor_parallel} \
    --distributed-executor-backend ray \
    --max-model-len auto --gpu-memory-utilization {gpu_memory_utilization} --load-format fastsafetensors \
    --enable-prefix-caching --enable-auto-tool-choice --tool-call-parser qwen3_coder --reasoning-parser qwen3 \
    --max-num-batched-tokens 8192 --trust-remote-code
)";

core::Host spark(int host) {
  const SparkTree tree(host);
  tree.cable(1, 177);
  return tree.host();
}

v1::Plan plan_for_two_sparks() {
  Request request(kRecipe);
  request.bundle.add_mods()->set_name("fix-config");
  request.bundle.add_mods()->set_name("tuned-moe");
  return must(core::plan_attempt(request.launch(), {spark(11), spark(12)}, {"qwen", "g", 29501}));
}

class SparkRank : public ::testing::TestWithParam<int> {
 protected:
  const v1::Plan plan = plan_for_two_sparks();
  const v1::RankPlan& rank = plan.ranks(GetParam());
};

TEST_P(SparkRank, RunsTheRecipesCommandInNativeMultiNodeMode) {
  EXPECT_EQ(
      rank.release().command(),
      "vllm serve Intel/Qwen3.5-122B-A10B-int4-AutoRound --host 0.0.0.0 --port 8000 -tp 2 \\\n"
      "  --max-model-len auto --gpu-memory-utilization 0.7 --load-format fastsafetensors \\\n"
      "  --enable-prefix-caching --enable-auto-tool-choice --tool-call-parser qwen3_coder --reasoning-parser qwen3 \\\n"
      "  --max-num-batched-tokens 8192 --trust-remote-code" +
          fmt::format(" --nnodes 2 --node-rank {} --master-addr 192.168.177.11 --master-port 29501{}", GetParam(),
                      GetParam() == 0 ? "" : " --headless"));
  ASSERT_EQ(rank.spec().steps_size(), 2);
  EXPECT_EQ(rank.spec().steps(0).name(), "fix-config");
  EXPECT_EQ(plan.endpoint(), "http://192.0.2.11:8000");
  EXPECT_THAT(plan.warnings(), IsEmpty());
}

TEST_P(SparkRank, UsesBothTwinsOfTheCabledPort) {
  core::Environment expected{{"NCCL_IB_HCA", "rocep1s0f1,roceP2p1s0f1"},
                             {"NCCL_NET", "IB"},
                             {"NCCL_IB_DISABLE", "0"},
                             {"NCCL_IGNORE_CPU_AFFINITY", "1"},
                             {"VLLM_HOST_IP", fmt::format("192.168.177.{}", 11 + GetParam())},
                             {"VLLM_MARLIN_USE_ATOMIC_ADD", "1"},
                             {"VLLM_TUNED_CONFIG_FOLDER", "/root/.cache/huggingface/moe"},
                             {"HF_TOKEN", "hf_secret"},
                             {"PYTHONUNBUFFERED", "1"},
                             {"VLLM_ENGINE_READY_TIMEOUT_S", "86400"},
                             {"CUTE_DSL_ARCH", "sm_121a"},
                             {"CUTE_DSL_CACHE_DIR", "${CUTE_DSL_CACHE_DIR:-/root/.cache/vllm/cute_dsl}"},
                             {"TORCHINDUCTOR_CACHE_DIR", "${TORCHINDUCTOR_CACHE_DIR:-/root/.cache/vllm/inductor}"},
                             {"PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True"}};
  for (const char* name : {"NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME", "TP_SOCKET_IFNAME", "MN_IF_NAME",
                           "OMPI_MCA_btl_tcp_if_include", "UCX_NET_DEVICES"}) {
    expected[name] = "enp1s0f1np1";
  }
  EXPECT_EQ(environment_of(rank), expected);
}

TEST_P(SparkRank, AsksDockerForTheGpuAndTheRdmaDevices) {
  const std::string text = agent::container_request({"g", "a", rank.spec(), "/state/g"}, "node-id", {"/home/owner/hf"});
  const Json request = Json::parse(text);
  const Json& host = request["HostConfig"];
  EXPECT_EQ(request["Image"], "vllm-node-tf5");
  EXPECT_EQ(request["Labels"]["sparkd.rank"], std::to_string(GetParam()));
  EXPECT_EQ(host["DeviceRequests"], Json::parse(R"([{"Driver": "", "Count": -1, "Capabilities": [["gpu"]]}])"));
  core::Strings devices;
  for (const Json& device : host["Devices"])
    devices.push_back(Path(device["PathOnHost"].get<std::string>()).filename());
  EXPECT_THAT(devices,
              ElementsAre("rdma_cm", "uverbs0", "uverbs1", "uverbs2", "uverbs3", "nvidia-uvm", "nvidia0", "nvidiactl"));
  EXPECT_EQ(host["CapAdd"], Json::parse(R"(["IPC_LOCK"])"));
  EXPECT_EQ(host["Ulimits"], Json::parse(R"([{"Name": "memlock", "Soft": -1, "Hard": -1}])"));
  EXPECT_EQ(host["NetworkMode"], "host");
  EXPECT_EQ(host["IpcMode"], "private");
  EXPECT_EQ(host["Privileged"], false);
  EXPECT_EQ(host["Init"], true);
  EXPECT_FALSE(host.contains("RestartPolicy"));
  EXPECT_THAT(host["Mounts"], Contains(Json{{"Type", "bind"},
                                            {"Source", "/home/owner/hf"},
                                            {"Target", "/root/.cache/huggingface"},
                                            {"ReadOnly", false}}));
  EXPECT_THAT(text, AllOf(Not(HasSubstr("hf_secret")), Not(HasSubstr("io_uring"))));
}

INSTANTIATE_TEST_SUITE_P(Qwen122bInt4, SparkRank, ::testing::Values(0, 1));

TEST(ContainerRequest, CarriesTheRecipesExecutorConfig) {
  Request request(R"(
command: vllm serve m
executor_config:
  user: $SHELL_USER
  gpu_access_mode: cdi
  ipc: host
  memory_limit: 100g
  ulimit: [memlock=64:128, stack=67108864]
  devices: [/dev/infiniband:/dev/infiniband, /dev/fuse]
  security_opt: seccomp=unconfined
  labels: {team: a=b}
)");
  const v1::RankSpec spec = request.set("shm_size", "1m").plan().ranks(0).spec();
  const Json body = Json::parse(agent::container_request({"g", "a", spec, "/g"}, "n", {"/hf", {}, "1000:100"}));
  const Json& host = body["HostConfig"];
  EXPECT_THAT(body["Env"], AllOf(Contains("SPARKD_USER=1000:100"), Contains("HF_HOME=/cache/huggingface")));
  EXPECT_EQ(body["Labels"]["team"], "a=b");
  EXPECT_EQ(host["DeviceRequests"][0]["Driver"], "cdi");
  EXPECT_EQ(host["IpcMode"], "host");
  EXPECT_EQ(host["ShmSize"], 1 << 20);
  EXPECT_EQ(host["Memory"], uint64_t{100} << 30U);
  EXPECT_EQ(
      host["Ulimits"],
      Json::parse(
          R"([{"Name": "memlock", "Soft": 64, "Hard": 128}, {"Name": "stack", "Soft": 67108864, "Hard": 67108864}])"));
  EXPECT_EQ(host["Devices"].size(), 6);
  EXPECT_EQ(host["Devices"][5]["PathOnHost"], "/dev/fuse");
  EXPECT_EQ(host["SecurityOpt"], Json::array({"seccomp=unconfined"}));
}

TEST(ContainerRequest, LocksMemoryWithoutRdmaAsFarAsTheNodeAllows) {
  const auto request_with = [](agent::MemoryLocking locking) {
    return Json::parse(agent::container_request({"g", "a", {}, "/state/g"}, "node-id", {.locking = locking}));
  };
  Json all = request_with({true, true});
  EXPECT_EQ(all["HostConfig"]["CapAdd"], Json::parse(R"(["IPC_LOCK"])"));
  EXPECT_EQ(all["HostConfig"]["Ulimits"], Json::parse(R"([{"Name": "memlock", "Soft": -1, "Hard": -1}])"));
  EXPECT_TRUE(request_with({true, false})["HostConfig"]["Ulimits"].empty());
  EXPECT_EQ(all["Labels"], request_with({})["Labels"]) << "an earlier container is still used again";
}

TEST(ContainerRequest, KeepsTheDriversCacheUnlessTheUserMountsIt) {
  const auto request_with = [](bool cache, const std::string& users_target) {
    v1::RankSpec spec;
    agent::NodeFolders folders{"/hf"};
    const auto add = [&](const std::string& source, const std::string& target) {
      folders.mounts.emplace_back().set_source(source);
      folders.mounts.back().set_target(target);
      return folders.mounts.back();
    };
    if (cache) add("/kept", "/root/.nv/ComputeCache");
    *spec.mutable_sandbox()->add_mounts() = add("/theirs", users_target);
    return Json::parse(agent::container_request({"g", "a", spec, "/state/g"}, "node-id", folders));
  };
  Json kept = request_with(true, "/data");
  EXPECT_THAT(
      kept["HostConfig"]["Mounts"],
      Contains(Json{{"Type", "bind"}, {"Source", "/kept"}, {"Target", "/root/.nv/ComputeCache"}, {"ReadOnly", false}}));
  EXPECT_EQ(kept["Labels"], request_with(false, "/data")["Labels"]) << "an earlier container is still used again";
  for (const char* target : {"/root/.nv/ComputeCache", "/root/.nv/ComputeCache/", "/root/.nv"}) {
    EXPECT_EQ(request_with(true, target), request_with(false, target));
    EXPECT_THAT(request_with(true, target).dump(), HasSubstr("/theirs"));
  }
}

TEST(Seccomp, ARelativeProfileIsInTheHomeFolder) {
  const auto file_of = [](const char* option) {
    v1::Sandbox sandbox;
    sandbox.add_security_options(option);
    return agent::seccomp_file(sandbox);
  };
  EXPECT_EQ(file_of("seccomp=profiles/a.json"), "~/profiles/a.json");
  EXPECT_EQ(file_of("seccomp=~/a.json"), "~/a.json");
  EXPECT_EQ(file_of("seccomp:/etc/a.json"), "/etc/a.json");
  EXPECT_EQ(file_of("seccomp=unconfined"), "");
  EXPECT_EQ(file_of("label=disable"), "");
}

TEST(Inventory, AMachineWithNoHardwareAsksDockerForNone) {
  const TempFolder root;
  core::Host host{"plain", agent::read_inventory(root.path(), {})};
  const v1::Plan plan =
      must(core::plan_attempt(Request("container: i\ncommand: vllm serve m").launch(), {host}, {"m"}));
  const Json config =
      Json::parse(agent::container_request({"g", "a", plan.ranks(0).spec(), "/g"}, "n", {"/hf"}))["HostConfig"];
  for (const char* key : {"DeviceRequests", "Devices", "CapAdd", "Ulimits"}) EXPECT_FALSE(config.contains(key)) << key;
  EXPECT_FALSE(agent::read_memory(root.path()).has_memory_total_bytes());
}

}  // namespace
}  // namespace sparkd::test
