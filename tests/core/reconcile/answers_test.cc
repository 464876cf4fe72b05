// What the engine is asked, and what follows from its answers, through the real control loop.
#include "core/reconcile/answers.h"

#include "core/reconcile/known_images.h"
#include "core/reconcile/reconcile.h"
#include "tests/support/controller.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class RememberingController : public MemoryController {
 public:
  using MemoryController::MemoryController;
  void publish(std::span<const core::Change> changes) override {
    for (const core::Change& change : changes) {
      if (change.image) core::remember_image(cluster.nodes.at(change.image->first).node, change.image->second);
    }
    sent = core::desired_state("spark-1", cluster);
  }

  v1::DesiredState sent;  // The controller writes to its agents only after a change.
};

// One node, whose engine answers only when the test says so.
struct AskedNode {
  AskedNode() { set_available(100); }

  void set_available(uint64_t gibibytes) {
    node().report.mutable_health()->set_memory_available_bytes(gibibytes << 30U);
  }
  core::NodeView& node() { return controller.cluster.nodes.at("spark-1"); }

  void run(const std::string& command, bool force = false) {
    v1::DeployRequest request;
    request.set_name("a");
    request.set_force(force);
    request.mutable_bundle()->add_recipe()->set_text("container: image\ncommand: " + command);
    const v1::IntentReply reply =
        must(controller.loop->apply(must(core::run_deployment(controller.cluster, controller, request))));
    warnings = core::join({reply.warnings().begin(), reply.warnings().end()}, "\n");
    attempt = reply.attempt();
    obey();
  }

  void obey() {
    const std::array phases{v1::RankReport::PREPARED, loads ? v1::RankReport::READY : v1::RankReport::RUNNING,
                            v1::RankReport::ENDED, v1::RankReport::REMOVED};
    for (int round = 0; round < 8; ++round) {
      const v1::DesiredState desired = controller.sent;
      node().report.clear_ranks();
      for (const v1::RankOrder& order : desired.orders()) {
        if (!order.spec().question().help_command().empty()) asked.insert(order.attempt());
        if (order.goal() == v1::RankOrder::RUN) released[order.attempt()] = order.release().command();
        v1::RankReport& report = *node().report.add_ranks();
        report.set_attempt(order.attempt());
        report.set_phase(phases.at(order.goal()));
        report.set_engine_version("0.30.0");
        report.mutable_image()->set_identity(identity);
        report.mutable_parking()->set_state(v1::Parking::PARKED);
        report.mutable_model()->set_largest_safetensors_bytes(1);
        if (is_old_agent) continue;
        report.mutable_engine_answer();
        if (order.attempt() == attempt && !unmet.empty()) report.mutable_engine_answer()->add_unmet(unmet);
        if (answers.contains(order.attempt())) report.mutable_engine_answer()->add_flags(answers.at(order.attempt()));
      }
      controller.loop->settle();
    }
  }

  void answer(const std::string& flags) {
    if (asked.contains(attempt)) answers.emplace(attempt, flags);
    obey();
  }

  bool was_asked() const { return asked.contains(attempt); }
  bool was_released() const { return released.contains(attempt); }
  const v1::Group& target() const { return *must(core::find_target(controller.cluster, "a")); }
  std::string failure() const {
    const auto& incidents = controller.cluster.workload("a").incidents();
    return incidents.empty() || incidents.rbegin()->attempt() != attempt ? "" : incidents.rbegin()->fault().cause();
  }

  RememberingController controller{cluster_of(1)};
  std::string identity = "one";
  std::string unmet;
  bool loads = true;
  bool is_old_agent = false;
  std::string attempt;
  std::string warnings;
  std::set<std::string> asked;
  std::map<std::string, std::string> answers;
  std::map<std::string, std::string> released;
};

// NOLINTNEXTLINE(misc-multiple-inheritance): a property test makes an AskedNode too, and cannot make a fixture.
class Answers : public ::testing::Test, protected AskedNode {
 protected:
  void serve_and_answer() {
    run("vllm serve m");
    answer("--max-model-len --port");
  }
};

TEST_F(Answers, NoStartWaitsForTheFirstAnswerAndAKeptOneSparesTheQuestion) {
  run("vllm serve m --max-model 9");
  EXPECT_TRUE(was_asked() && was_released());
  answer("--max-model-len --port");
  run("vllm serve m --max_model_len 8 --por 8000");
  EXPECT_TRUE(!was_asked() && was_released());
  identity = "two";
  run("vllm serve m --newer");
  EXPECT_TRUE(was_asked() && was_released());
}

TEST_F(Answers, AKeptAnswerHoldsAReplacementUntilTheEngineHasConfirmedIt) {
  serve_and_answer();
  run("vllm serve m --max-modle-len 9");
  EXPECT_THAT(warnings, HasSubstr("did not know the flag `--max-modle-len` (did you mean `--max-model-len`?)"));
  EXPECT_TRUE(was_asked() && !was_released());
  answer("--max-model-len --port");
  EXPECT_THAT(failure(), HasSubstr("does not know the flag `--max-modle-len` (did you mean `--max-model-len`?)"));
  EXPECT_EQ(std::pair(target().revision(), target().attempt().stage()), std::pair(1U, v1::Attempt::READY));
}

TEST_F(Answers, AnEngineThatIsNotParkedIsAskedAgainToo) {
  run("llama-server -hf a/b");
  answer("-hf --port");
  run("llama-server -hf a/b --por 1");
  EXPECT_TRUE(was_asked() && !was_released());
  answer("-hf --port");
  EXPECT_THAT(failure(), HasSubstr("`--por` (did you mean `--port`?)"));
}

TEST_F(Answers, AnotherAnswerOrNoneOrForceLetsItStart) {
  serve_and_answer();
  run("vllm serve m --new");
  answer("");
  EXPECT_TRUE(was_released());
  run("vllm serve m --new 1", true);
  EXPECT_TRUE(was_released());
  run("vllm serve m --new 2");
  answer("--new");
  EXPECT_TRUE(was_released());
  run("vllm serve m --new 3");
  EXPECT_TRUE(!was_asked() && was_released() && warnings.empty()) << warnings;
  is_old_agent = true;
  run("vllm serve m --unknown");
  EXPECT_TRUE(was_released());
}

TEST_F(Answers, WithoutMemoryToAskTheKeptAnswerDecides) {
  serve_and_answer();
  set_available(2);
  run("vllm serve m --unknown");
  EXPECT_FALSE(was_asked() || was_released());
  EXPECT_THAT(failure(), HasSubstr("`--unknown`"));
}

TEST_F(Answers, ALateAnswerEndsAStartWithoutAPlainOneButNeverWhatServes) {
  run("vllm serve m --hidden");
  answer("--port");
  EXPECT_EQ(target().attempt().stage(), v1::Attempt::READY);
  identity = "two";
  loads = false;
  run("vllm serve m --prot 1");
  answer("--port");
  EXPECT_THAT(failure(), HasSubstr("did you mean `--port`?"));
  EXPECT_FALSE(core::is_active(target()));
}

TEST_F(Answers, AnUnmetNeedLeavesTheOldRevisionServing) {
  serve_and_answer();
  for (const auto& [need, words] :
       std::map<std::string, std::string>{{"engine vllm", "the image image has no program `vllm` on its PATH"},
                                          {"engine python3 -m vllm", "no package `vllm` for `python3`"},
                                          {"program ray", "has no Ray"},
                                          {"path ./m", "./m is a relative path"}}) {
    unmet = need;
    run("vllm serve other");
    EXPECT_THAT(failure(), HasSubstr(words));
    EXPECT_EQ(std::pair(target().revision(), target().attempt().stage()), std::pair(1U, v1::Attempt::READY));
  }
}

TEST_F(Answers, SparkdsOwnFlagIsLeftOutForAnEngineThatLacksIt) {
  run("sglang serve --model-path a");
  EXPECT_THAT(released.at(attempt), HasSubstr("--enable-metrics"));
  answer("--model-path");
  run("sglang serve --model-path b");
  EXPECT_THAT(released.at(attempt), Not(HasSubstr("--enable-metrics")));
  identity = "two";
  unmet = "flag --enable-metrics";
  run("sglang serve --model-path c");
  EXPECT_THAT(released.at(attempt), Not(HasSubstr("--enable-metrics")));
  unmet = "flag --safetensors-load-strategy";
  run("vllm serve m");
  EXPECT_EQ(target().outcome().loader().reason(), "this build of the engine has no --safetensors-load-strategy");
}

TEST(AnswersInAnyOrder, AFlagThatTheEngineHasNowIsNeverRefused) {
  for_all(
      [] {
        AskedNode it;
        const core::Strings flags{"--one", "--two", "--six"};
        for (int round = 0; round < 6; ++round) {
          const std::string given = *rc::gen::elementOf(flags);
          const std::string known = *rc::gen::element<std::string>("", "--one", "--one --two", "--two --six");
          it.identity = *rc::gen::element<std::string>("one", "two");
          it.loads = *rc::gen::arbitrary<bool>();
          it.run(fmt::format("vllm serve m{} {}", round, given));
          it.answer(known);
          if (known.empty() || core::contains(known, given)) RC_ASSERT(it.was_released() && it.failure().empty());
          RC_ASSERT(it.was_released() || !it.failure().empty());
        }
      },
      30);
}

}  // namespace
}  // namespace sparkd::test
