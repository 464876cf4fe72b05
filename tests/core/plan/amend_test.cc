#include "core/plan/amend.h"

#include "core/engine/registry.h"
#include "core/plan/changes.h"
#include "tests/support/plans.h"
#include "tests/support/properties.h"

namespace sparkd::test {
namespace {

// Words such as KEY=VALUE, $NAME=VALUE, SOURCE:TARGET, `solo` and `image`, and after ` -- ` the engine's.
v1::RunOptions options_from(const std::string& line) {
  v1::RunOptions options;
  bool is_engines = false;
  for (const std::string& word : core::words_of(line)) {
    const size_t equals = word.find('=');
    if (is_engines) {
      options.add_args(word);
    } else if (word.starts_with('$')) {
      v1::Variable& variable = *options.add_env();
      variable.set_name(word.substr(1, equals - 1));
      variable.set_value(word.substr(equals + 1));
    } else if (equals != std::string::npos) {
      v1::Setting& setting = *options.add_overrides();
      setting.set_key(word.substr(0, equals));
      setting.set_value(word.substr(equals + 1));
    } else if (word.starts_with('/')) {
      options.add_volumes(word);
    }
    if (word == "solo") options.set_solo(true);
    if (word == "image") options.set_image(word);
    is_engines = is_engines || word == "--";
  }
  return options;
}

const core::Options& vllm_flags() {
  return core::vllm().traits.options;
}

TEST(Amend, ANewSettingTakesThePlaceOfEachEarlierFormOfIt) {
  const std::vector<std::array<const char*, 3>> cases{
      {"max_model_len=1 $A=1", "seed=2 $B=2", "max_model_len=1 seed=2 $A=1 $B=2"},
      {"max-model-len=1 $A=1 /a:/x /b:/y", "max_model_len=2 $A=2 /c:/x:ro", "max_model_len=2 $A=2 /b:/y /c:/x:ro"},
      {"-- --max-model-len 1 --seed -1", "max_model_len=2", "max_model_len=2 -- --seed -1"},
      {"-- --lora-modules a b --max_model_len=1", "-- --max-model-len 2", "-- --lora-modules a b --max-model-len 2"},
      {"solo -- -tp 1", "tensor_parallel=2", "tensor_parallel=2"},
      {"tensor_parallel=2 seed=1", "solo", "solo seed=1"},
      {"-- --no-enable-prefix-caching", "enable_prefix_caching=true", "enable_prefix_caching=true"},
      {"speculative_config.k=1", "speculative_config={}", "speculative_config={}"},
      {"speculative_config={}", "speculative_config.k=1", "speculative_config={} speculative_config.k=1"},
      {"labels=a labels=b", "labels=a labels=c", "labels=b labels=a labels=c"},
      {"model=a/b model_revision=v1", "model=a/c", "model=a/c"},
      {"image", "container=other", "container=other"},
  };
  for (const auto& [earlier, given, expected] : cases) {
    v1::RunOptions options = options_from(earlier);
    core::amend(options, options_from(given), vllm_flags());
    EXPECT_EQ(options.DebugString(), options_from(expected).DebugString()) << earlier << " and then " << given;
  }
}

TEST(Amend, ASettingIsTakenBackByAnyOfItsNames) {
  const std::vector<std::array<const char*, 2>> cases{{"tensor_parallel=2", "tp"},
                                                      {"-- --tensor-parallel-size 2", "--tp"},
                                                      {"max_model_len=1", "max-model-len"},
                                                      {"-- --my-flag a b", "my-flag"},
                                                      {"sparkd.replicas=2", "replicas"},
                                                      {"sparkd.idle_timeout_s=2", "idle-timeout"},
                                                      {"sparkd.on_demand=true", "--on-demand"},
                                                      {"$A=1", "env.A"},
                                                      {"/a:/b:ro", "/b"},
                                                      {"image container=x", "image"}};
  for (const auto& [earlier, name] : cases) {
    v1::RunOptions options = options_from(earlier);
    for (const char* other : {"", "-", "sparkd", "seed"}) EXPECT_FALSE(core::take_back(options, other, vllm_flags()));
    EXPECT_TRUE(core::take_back(options, name, vllm_flags())) << name;
    EXPECT_EQ(options.DebugString(), "") << name;
  }
}

TEST(Amend, TheSameOptionsAgainChangeNothingAndAllCanBeTakenBack) {
  for_all([] {
    const auto any_options = [] {
      const std::string own = text_from({"seed=1 ", "seed=2 ", "tensor_parallel=2 ", "a.b=1 ", "a=1 ", "$A=1 ", "$B=2 ",
                                         "/a:/b ", "/c:/b ", "image ", "labels=x "});
      return options_from(own + "-- " + text_from({"--seed 3 ", "-tp 2 ", "--x=1 ", "--y -1 z ", "--a.c 1 "}));
    };
    v1::RunOptions options = any_options();
    const v1::RunOptions given = any_options();
    core::amend(options, given, vllm_flags());
    v1::RunOptions again = options;
    core::amend(again, given, vllm_flags());
    RC_ASSERT(again.DebugString() == options.DebugString());
    for (const std::string& name : core::settings_in(options)) core::take_back(again, name, vllm_flags());
    RC_ASSERT(again.DebugString().empty());
  });
}

TEST(Changes, AreOfTheValuesThatTheEngineTakes) {
  const auto changes = [](const std::string& before, const std::string& after) {
    return core::describe_changes(Request("command: |\n  " + before).launch(),
                                  Request("command: |\n  " + after).launch());
  };
  EXPECT_THAT(changes("vllm serve m --len 1", "vllm serve m --len 1 --len 2"), ElementsAre("flag --len: 1 -> 2"));
  EXPECT_THAT(changes("vllm serve m --max_len 1", "vllm serve m --max-len -1"), ElementsAre("flag --max-len: 1 -> -1"));
  EXPECT_THAT(changes(R"(vllm serve m --c '{{"k": 2, "m": "x"}}')", R"(vllm serve m --c '{{"k": 3, "m": "x"}}')"),
              ElementsAre("flag --c.k: 2 -> 3"));
  EXPECT_THAT(changes("vllm serve m", "pip install -q a; vllm serve m"),
              ElementsAre("script: added, pip install -q a;"));
  const std::string words = "one two three four five six seven eight nine";
  EXPECT_THAT(
      changes(fmt::format("vllm serve m --a {0} x {0}", words), fmt::format("vllm serve m --a {0} y z {0}", words)),
      ElementsAre("flag --a: … eight nine x one two … -> … eight nine y z one two …"));
}

}  // namespace
}  // namespace sparkd::test
