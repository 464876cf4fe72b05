// How the dispatcher shares engines: names, conversations, and the turns of keys.
#include <deque>

#include "core/gateway/dispatcher.h"
#include "core/gateway/request_body.h"
#include "core/report/json.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;
using namespace std::chrono_literals;

std::string found_among(const Strings& names, const std::string& name) {
  NamedModels models;
  for (const std::string& it : names) models[it];
  const auto* found = find_model(models, name);
  return found != nullptr ? found->first : "(none)";
}

TEST(Prefixes, TheShareOfAPromptThatBeganAnEarlierOneIsMeasured) {
  SeenPrefixes seen;
  const auto share_of = [&](const Json& request) {
    const std::string body = dump(request, -1);
    PrefixMarks marks;
    JsonScanner().feed(body, [&](const JsonScanner::Member& it) { marks.take(it, body); });
    return seen.add(marks);
  };
  const auto chat = [](const std::string& system, const std::string& user) {
    return Json{{"messages", {{{"role", "system"}, {"content", system}}, {{"role", "user"}, {"content", user}}}}};
  };
  const std::string shared(6000, 's');
  EXPECT_EQ(share_of(chat(shared, std::string(2000, 'a'))), 0);
  EXPECT_NEAR(share_of(chat(shared, std::string(2000, 'b'))), 0.68, 0.08);
  EXPECT_EQ(share_of(chat("t" + shared, std::string(2000, 'b'))), 0);
  EXPECT_NEAR(share_of({{"prompt", shared + std::string(6000, 'c')}}), 0.45, 0.05);
  EXPECT_EQ(share_of({{"prompt", ""}}), 0);
}

TEST(Names, AnExactNameBeatsATagAndThatTheLongestPattern) {
  const Strings names{"*",           "claude-*", "claude-*-haiku*", "claude-own", "qwen:8b",
                      "qwen:latest", "phi:4b",   "gem:1b",          "gem:4b"};
  for (const auto& [name, expected] : {std::pair("claude-own", "claude-own"),
                                       {"claude-opus-5", "claude-*"},
                                       {"claude-3-haiku-2024", "claude-*-haiku*"},
                                       {"qwen", "qwen:latest"},
                                       {"phi", "phi:4b"},
                                       {"gem", "*"},
                                       {"ph", "*"}})
    EXPECT_EQ(found_among(names, name), expected);
  EXPECT_EQ(found_among({"gem:1b", "gem:4b", "gem*x"}, "gem"), "(none)");
}

TEST(Names, APatternMatchesAsARegularExpressionWould) {
  for_all(
      [] {
        const std::string pattern = text_from({"a", "b", "*"}).substr(0, 6);
        const std::string name = text_from({"a", "b"}).substr(0, 6);
        RC_ASSERT(matches(pattern, name) == RE2::FullMatch(name, replace_all(pattern, "*", ".*")));
      },
      3000);
}

// The deployment `m`, with replicas named by letters.
class Shared : public ::testing::Test {
 protected:
  using Ticket = Dispatcher::Ticket;
  static constexpr size_t kLong = EngineQueue::kShareBytes;

  void serve(const Strings& replicas, const std::vector<Key>& keys = {}) {
    Routes routes;
    routes.models["m"] = {"deployment", "m"};
    routes.models["coding"] = {"alias", "m"};
    Route& route =
        routes.routes["m"] = {replicas.empty() ? Route::State::kStarting : Route::State::kReady, {}, "", 60s};
    for (const std::string& it : replicas) route.backends.push_back({.id = it, .attempt = it, .replica = it});
    for (const Key& key : keys) routes.keys[key.hash] = key;
    dispatcher.set_routes(routes);
  }

  Ticket& send(const std::string& key, size_t bytes = 100, bool streams = true) {
    Ticket& ticket =
        tickets.emplace_back(Ticket{"m", now, std::make_shared<const Key>(Key{key, key}), {}, bytes, streams});
    EXPECT_FALSE(dispatcher.dispatch(ticket, now));
    return ticket;
  }

  bool goes(Ticket& ticket) { return !dispatcher.dispatch(ticket, now) && ticket.backend; }

  // The texts are those of the system, the user, the model, the user, and so on.
  Ticket& chat(const Strings& texts, bool in_blocks = false) {
    Json messages = Json::array();
    for (const std::string& text : texts) {
      const char* role = messages.empty() ? "system" : messages.size() % 2 == 1 ? "user" : "assistant";
      const Json block{{"type", "text"}, {"text", text}, {"cache_control", {{"type", "ephemeral"}}}};
      messages.push_back(in_blocks ? Json{{"content", Json::array({block})}, {"role", role}}
                                   : Json{{"role", role}, {"content", text}});
    }
    RequestBody body("application/json", 0);
    must(body.add(Json{{"messages", messages}, {"model", "m"}}.dump()));
    must(body.finish());
    Ticket& ticket = tickets.emplace_back(Ticket{.name = "m", .conversation = body.take_conversation()});
    EXPECT_TRUE(goes(ticket));
    return ticket;
  }

  std::string finished(Ticket& ticket) {
    std::string replica = ticket.backend->id;
    dispatcher.leave(ticket, now);
    return replica;
  }

  Dispatcher dispatcher;
  std::deque<Ticket> tickets;
  Dispatcher::Time now{};
};

TEST_F(Shared, ConversationsSpreadOutAndThenStayInAnyOrder) {
  for_all(
      [&] {
        dispatcher = {};
        serve({"a", "b", "c"});
        std::vector<Strings> histories(6, {"the same instructions"});
        Strings homes;
        for (Strings& history : histories) {
          history.push_back("question " + std::to_string(homes.size()));
          homes.push_back(finished(chat(history)));
        }
        RC_ASSERT(join(homes, "") == "abcabc");
        for (const size_t at : *rc::gen::container<std::vector<size_t>>(rc::gen::inRange<size_t>(0, 6))) {
          histories[at].insert(histories[at].end(), {"answer", "go on"});
          RC_ASSERT(finished(chat(histories[at], *rc::gen::arbitrary<bool>())) == homes[at]);
        }
      },
      30);
}

TEST_F(Shared, FirstTurnsThatAreTheSameAreNoConversation) {
  serve({"a", "b"});
  EXPECT_EQ(finished(chat({"s", "hello"})), "a");
  EXPECT_EQ(finished(chat({"s", "hello"})), "b");
}

TEST_F(Shared, AConversationIsFoundAfterItsLastMessageIsRewritten) {
  serve({"a", "b"});
  EXPECT_EQ(finished(chat({"s", "files", "ok", "one, with a reminder"})), "a");
  EXPECT_EQ(finished(chat({"s", "files", "ok", "one", "done", "two, with a reminder"})), "a");
}

TEST_F(Shared, AConversationLeavesAReplicaThatIsOverloadedOrGoneAndStaysAtTheNew) {
  serve({"a", "b"});
  chat({"s", "q"});
  for (int count = 0; count < 3; ++count) EXPECT_EQ(chat({"s", "q", "x", std::to_string(count)}).backend->id, "a");
  Ticket& moved = chat({"s", "q", "y", "more"});
  EXPECT_TRUE(moved.moved);
  EXPECT_EQ(finished(moved), "b");
  for (Ticket& it : tickets) dispatcher.leave(it, now);
  EXPECT_EQ(finished(chat({"s", "q", "y", "more", "z", "again"})), "b");
  serve({"a"});
  EXPECT_EQ(finished(chat({"s", "q", "y", "more", "z", "again"})), "a");
}

TEST_F(Shared, AResponseThatFollowsAnotherGoesWhereThatIsStored) {
  serve({"a", "b"}, {{"k", "k"}});
  Ticket& first = send("k");
  dispatcher.note_reply_id(first, "resp_1");
  Ticket next{.name = "m", .conversation = Conversation::named("resp_1")};
  ASSERT_TRUE(goes(next));
  EXPECT_EQ(next.backend->id, first.backend->id);
}

TEST(Affinity, ForgetsTheOldest) {
  Affinity affinity;
  for (uint64_t hash = 0; hash <= 2 * Affinity::kMinHashesKept; ++hash) affinity.remember(0, {.own = {hash}}, 7);
  EXPECT_FALSE(affinity.find(0, {{0}}));
  EXPECT_EQ(affinity.find(0, {{Affinity::kMinHashesKept + 1}}), 7U);
}

TEST_F(Shared, AKeyThatIsAloneIsNeverHeld) {
  serve({"a"}, {{"batch", "batch"}, {"idle", "idle"}, {"elsewhere", "elsewhere", 1, 0, {"other"}}});
  for (int count = 0; count < 50; ++count) EXPECT_TRUE(send("batch", kLong).backend);
}

TEST_F(Shared, ALowerKeysLongPromptsGoOneByOneAndAHigherKeyPassesThem) {
  serve({"a"}, {{"batch", "batch"}, {"chat", "chat", 1}});
  const Ticket& first = send("batch", kLong);
  Ticket& second = send("batch", kLong);
  EXPECT_TRUE(first.backend && second.held);
  EXPECT_TRUE(send("chat").backend);
  now += 2h;
  EXPECT_FALSE(dispatcher.dispatch(second, now));
  EXPECT_TRUE(second.held);
  dispatcher.note_output(first);
  EXPECT_TRUE(goes(second));
}

TEST_F(Shared, KeysOfOnePriorityTakeTurnsOnlyWhileBothAreInUse) {
  serve({"a"}, {{"batch", "batch"}, {"chat", "chat"}});
  finished(send("chat"));
  send("batch", kLong);
  Ticket& held = send("batch", kLong);
  EXPECT_TRUE(held.held);
  now += RecentKeys::kMemory;
  EXPECT_TRUE(goes(held));
}

TEST_F(Shared, BetweenKeysOfOnePriorityWhatIsNotStreamedIsNeverHeld) {
  serve({"a"}, {{"batch", "batch"}, {"chat", "chat"}});
  finished(send("chat"));
  dispatcher.set_running({{"a", 0}});
  for (int count = 0; count < 50; ++count) EXPECT_TRUE(send("batch", kLong, false).backend);
}

TEST_F(Shared, AKeysHeldRequestsLeaveRoomForOthers) {
  for (const size_t bytes : {size_t{1}, Dispatcher::kMaxHeldBytes / 3}) {
    dispatcher = {};
    serve({"a"}, {{"batch", "batch", 0, 1}, {"chat", "chat"}});
    for (size_t count = 0; count <= std::min(Dispatcher::kMaxHeldRequests, Dispatcher::kMaxHeldBytes / bytes); ++count)
      send("batch", bytes);
    Ticket more{"m", now, tickets.back().key};
    EXPECT_EQ(dispatcher.dispatch(more, now).value_or(Refusal()).status, 429U);
    EXPECT_FALSE(dispatcher.dispatch(tickets.back(), now));
    EXPECT_TRUE(send("chat").backend);
  }
}

TEST(Names, AKeysListCountsForWhatItsNamesLeadTo) {
  const auto allows = [](const char* listed, const char* name, const char* route) {
    return Key{.models = {listed}}.allows({name, {.route = route}});
  };
  EXPECT_TRUE(allows("claude-sonnet", "claude-*", "m"));
  EXPECT_TRUE(allows("llama3", "llama3:latest", "m"));
  EXPECT_FALSE(allows("llama", "llama3:latest", "m"));
  EXPECT_FALSE(allows("typo", "*", "m"));
  EXPECT_FALSE(allows("a*", "paid", "alias paid"));
}

TEST_F(Shared, StreamsThatEndLetNoBurstOfPromptsIn) {
  serve({"a"}, {{"batch", "batch", -1}});
  for (int count = 0; count < 4; ++count) dispatcher.note_output(send("batch", kLong));
  dispatcher.set_running({{"a", 4}});
  send("batch", kLong);
  Ticket& next = send("batch", kLong);
  for (size_t at = 0; at < 4; ++at) {
    finished(tickets[at]);
    EXPECT_FALSE(goes(next));
  }
}

TEST_F(Shared, SilenceHoldsOthersBackOnlyIfTheEngineIsNotWorkingOnIt) {
  serve({"a"}, {{"batch", "batch", -1}});
  send("batch", kLong, false);
  EXPECT_TRUE(send("batch", kLong, false).backend);  // The engine has no metrics.
  dispatcher.set_running({{"a", 1}});
  Ticket& third = send("batch", kLong, false);
  EXPECT_TRUE(third.held);
  dispatcher.set_running({{"a", 2}});
  EXPECT_TRUE(goes(third));
}

TEST_F(Shared, AHeldRequestGetsTheWholeWaitForARestartAndNoPlaceOfTheQueues) {
  const std::vector<Key> keys{{"k", "k", 0, 1}};
  serve({"a"}, keys);
  for (size_t count = 0; count < Dispatcher::kMaxQueueLength + 5; ++count) send("k");
  now += 1h;
  serve({}, keys);
  EXPECT_FALSE(dispatcher.dispatch(tickets.back(), now));
  EXPECT_EQ(dispatcher.dispatch(tickets.back(), now + 60s).value_or(Refusal()).code, "not_ready");
}

TEST_F(Shared, AKeyKeepsToItsLimitAndIsNeverHeldWithNothingRunning) {
  for_all([&] {
    dispatcher = {};
    tickets.clear();
    serve({"a", "b"}, {{"k", "k", -1, 3}});
    for (const size_t step :
         *rc::gen::container<std::vector<size_t>>(rc::gen::resize(100, rc::gen::inRange<size_t>(0, 40)))) {
      if (step < 10 || tickets.empty()) send("k", step * kLong / 4, step % 2 == 0);
      Ticket& ticket = tickets[step % tickets.size()];
      if (step >= 10 && step < 20 && ticket.queued) goes(ticket);
      if (step >= 20 && step < 25 && ticket.backend) dispatcher.note_output(ticket);
      if (step >= 25 && step < 37) dispatcher.leave(ticket, now);
      if (step >= 37) dispatcher.set_running({{"a", step - 37}});
      const uint32_t running = dispatcher.usage(now).of("m").in_flight;
      RC_ASSERT(running <= 3U);
      if (running == 0 && ticket.queued) RC_ASSERT(goes(ticket));
    }
  });
}

TEST_F(Shared, AKeyUsesOnlyItsModelsAndNoneOnceItIsRevoked) {
  const Key narrow{"narrow", "narrow", 0, 1, {"cod*"}};
  serve({"a"}, {narrow, {"wide", "wide", 0, 0, {"m"}}});
  const auto code_of = [&](const std::string& key, const std::string& model) {
    Ticket& ticket = tickets.emplace_back(Ticket{model, now, std::make_shared<const Key>(Key{key, key})});
    return dispatcher.dispatch(ticket, now).value_or(Refusal()).code;
  };
  EXPECT_EQ(code_of("wide", "coding"), "");
  EXPECT_EQ(code_of("narrow", "m"), "model_not_allowed");
  EXPECT_THAT(must(model_list(*dispatcher.routes(), narrow, "")), AllOf(HasSubstr("coding"), Not(HasSubstr(R"("m")"))));
  EXPECT_EQ(code_of("narrow", "coding") + code_of("narrow", "coding"), "");
  ASSERT_TRUE(tickets.back().held);
  serve({"a"});
  EXPECT_EQ(dispatcher.dispatch(tickets.back(), now).value_or(Refusal()).status, 401U);
}

}  // namespace
}  // namespace sparkd::test
