#include "core/diagnosis/first_cause.h"

#include <re2/re2.h>

#include "core/diagnosis/clues.h"
#include "core/diagnosis/signatures.h"
#include "core/model/secrets.h"
#include "core/text/text.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

struct Crash {
  // The first rank that is added is the one that was seen to fail. Each line comes with its second.
  Crash& rank(uint32_t number, const std::vector<std::pair<int64_t, std::string>>& lines) {
    v1::RankFailure& failure = *rank_failures.Add();
    failure.set_rank(number);
    failure.set_node(fmt::format("n{}", number));
    if (rank_failures.size() == 1) failure.mutable_fault()->set_cause("the engine exited");
    std::vector<v1::LogLine> log;
    for (const auto& [second, text] : lines) {
      log.emplace_back().set_unix_ns(second * 1'000'000'000);
      log.back().set_text(text);
    }
    for (const v1::Clue& clue : find_clues(log)) *failure.add_clues() = clue;
    return *this;
  }
  Diagnosis cause() const { return find_first_cause(rank_failures); }

  google::protobuf::RepeatedPtrField<v1::RankFailure> rank_failures;
};

TEST(FirstCause, IsFoundOnAnotherRankThanTheOneThatExited) {
  const Diagnosis found = Crash()
                              .rank(0, {{9, "RuntimeError: Engine core initialization failed. See root cause above."}})
                              .rank(1, {{4, "loading"}, {5, "torch.OutOfMemoryError: CUDA out of memory."}, {6, "bye"}})
                              .cause();
  EXPECT_EQ(found.signature, "gpu-memory");
  EXPECT_EQ(found.ending, v1::OUT_OF_MEMORY);
  EXPECT_EQ(found.fault.place(), "rank 1 on n1");
  EXPECT_EQ(found.fault.cause(), "the GPU ran out of memory; then rank 0 on n0: the engine exited");
  EXPECT_THAT(found.fault.output(), ::testing::ElementsAre("loading", HasSubstr("CUDA out")));
  Strings deciding;
  for (const v1::Incident::Line& it : found.deciding_lines)
    deciding.push_back(fmt::format("{} {:.12}", it.rank(), it.text()));
  EXPECT_THAT(deciding, ::testing::ElementsAre("1 torch.OutOfM", "0 RuntimeError"));
}

TEST(FirstCause, IsNeitherAnAnswerToTheEndNorAnOldRequestsError) {
  const Diagnosis found = Crash()
                              .rank(1, {{1, "[a.py:1] ValueError: the prompt is too long"}, {500, "serving"}})
                              .rank(0, {{501, "[a.py:1] KeyError: 'peer'"}, {501, "Connection closed by peer"}})
                              .cause();
  EXPECT_EQ(found.fault.cause(), "the engine exited");
  EXPECT_EQ(found.fault.place(), "rank 1 on n1");
}

TEST(FirstCause, IsTheErrorThatAWrapperOnAnotherRankPassesOn) {
  const Diagnosis found = Crash()
                              .rank(0, {{6, "RuntimeError: Worker failed with error 'odd', please check the stack"}})
                              .rank(1, {{5, "ZeroDivisionError: odd"}})
                              .cause();
  EXPECT_EQ(found.fault.cause(), "its log shows ZeroDivisionError: odd; then rank 0 on n0: the engine exited");
}

TEST(FirstCause, IsNotACrashThatFollowsTheEndOfAnotherRank) {
  const std::string crash = "Fatal Python error: Segmentation fault";
  EXPECT_EQ(Crash().rank(0, {{5, "serving"}}).rank(1, {{6, crash}}).cause().signature, "");
  EXPECT_EQ(Crash().rank(0, {{7, "serving"}}).rank(1, {{6, crash}}).cause().signature, "segfault");
  EXPECT_EQ(Crash().rank(0, {{5, "KeyError: 'a'"}}).rank(1, {{6, "No space left on device"}}).cause().node, "n0");
}

TEST(FirstCause, OfAStuckStartIsTheExceptionThatEndedAWorker) {
  const auto cause = [](const std::string& line) {
    Crash crash;
    crash.rank(0, {{1, "loading"}}).rank(1, {{5, line}}).rank_failures[0].set_ending(v1::HANG);
    return crash.cause().signature;
  };
  EXPECT_EQ(cause("(Worker pid=7) KeyError: 'w13'"), "exception");
  EXPECT_EQ(cause("probe: cannot read the temperature"), "");
}

TEST(FirstCause, GivesARemedyForASignalThatLeftNoWords) {
  Crash crash;
  crash.rank(0, {{1, "loading"}}).rank_failures[0].mutable_fault()->set_cause("it exited with status 139 (SIGSEGV)");
  EXPECT_EQ(crash.cause().signature, "segfault");
  EXPECT_THAT(crash.cause().fault.remedy(), HasSubstr("--image"));
}

TEST(FirstCause, QuotesAnExceptionThatHasNoSignature) {
  const Diagnosis found =
      Crash().rank(0, {{1, "(Worker pid=7) ERROR [a.py:1] KeyError: 'w13'"}, {2, "EngineDeadError: x"}}).cause();
  EXPECT_EQ(found.fault.cause(), "the engine exited: its log shows KeyError: 'w13'");
}

TEST(FirstCause, IsTheReasonThatFollowsAValidationError) {
  const auto cause = [](const std::string& reason) {
    const std::string head = "(APIServer pid=1) pydantic_core._pydantic_core.ValidationError: 1 validation error for C";
    return Crash().rank(0, {{1, head}, {1, "(APIServer pid=1)   " + reason}}).cause().fault.cause();
  };
  EXPECT_EQ(cause("Value error, Unknown quantization method: x. [type=value_error, input_value=A(), input_type=A]"),
            "the engine exited: it refuses a setting: Unknown quantization method: x.");
  EXPECT_THAT(cause("Input should be at most 1 [type=less_than_equal, input_value=1.5, input_type=float]"),
              ::testing::EndsWith("it refuses a setting: Input should be at most 1"));
  EXPECT_THAT(cause("Value error, User-specified max_model_len (9) is greater than the derived max_model_len (8)"),
              HasSubstr("more than the model's configuration allows"));
}

std::string words(size_t count) {
  return join(Strings(count, "word"), " ");
}

TEST(FirstCause, IsFoundAndQuotedAnywhereInALongLine) {
  for (const size_t before : {0, 99, 250, 1000}) {
    for (const size_t after : {0, 99, 1000}) {
      const auto cause = [&](const std::string& error) {
        const std::string line = fmt::format("{}(Core pid=7) {} {}", words(before), error, words(after));
        return Crash().rank(0, {{1, line}, {2, "RuntimeError: Executor failed."}}).cause();
      };
      SCOPED_TRACE(fmt::format("{} words before and {} after", before, after));
      const Diagnosis found = cause("RayWorkerProc rank=[1] died unexpectedly");
      EXPECT_EQ(found.signature, "worker-died");
      EXPECT_THAT(found.fault.output(),
                  ::testing::ElementsAre(::testing::AllOf(HasSubstr("RayWorkerProc rank=[1] died unexpectedly"),
                                                          ::testing::SizeIs(::testing::Lt(1100)))));
      EXPECT_THAT(cause("KeyError: 'w13'").fault.cause(), HasSubstr("its log shows KeyError: 'w13'"));
    }
  }
}

TEST(FirstCause, IsNeverTakenFromALoggedPromptOrReply) {
  for (const std::string start :
       {"Received request chat-1: prompt: ", "Request chat-1 details: prompt: ", "Request chat-1 JSON body: ",
        "Generated response chat-1 (streaming delta): output: ", "Receive: obj=", "Receive OpenAI: obj=",
        "Finish: obj=", R"({"event": "request.received", "obj": )"}) {
    const std::string line = fmt::format("INFO [a.py:1] {}'What does CUDA out of memory mean?'", start);
    EXPECT_EQ(Crash().rank(0, {{1, line}, {2, "EngineDeadError"}}).cause().signature, "engine-core") << start;
    EXPECT_EQ(Crash().rank(0, {{1, "WorkerProc died unexpectedly " + line}}).cause().signature, "worker-died") << start;
  }
}

TEST(TruncateLine, LeavesNoPartOfAPassphraseThatCannotBeMasked) {
  const std::string secret = "correcting horse,battery staple";
  for (size_t before = 190; before < 205; ++before) {
    const std::string shown = Masker(Strings{secret}).line(truncate_line(words(before) + " " + secret + words(99)));
    EXPECT_THAT(shown, ::testing::Not(::testing::ContainsRegex("correcting|horse|battery|staple")));
  }
}

TEST(Signatures, KnowTheLinesThatEnginesPrint) {
  const std::map<std::string, std::string> lines{
      {"free-memory",
       "ValueError: Free memory on device cuda:0 (74.9/142.5 GiB) on startup is less than desired GPU memory "
       "utilization (0.9"},
      {"heads", "Total number of attention heads (9) must be divisible by tensor parallel size (2)."},
      {"ray-memory", "1 worker(s) were killed due to the node running low on memory."},
      {"semaphores", "self._semlock = _multiprocessing.SemLock._rebuild(*state)"},
      {"worker-died", "RayWorkerProc rank=[1] died unexpectedly"},
      {"worker-stalled", "TimeoutError: RPC call to sample_tokens timed out."}};
  for (const auto& [id, line] : lines) EXPECT_EQ(Crash().rank(0, {{1, line}}).cause().signature, id);
  for (const Signature& it : signatures()) {
    EXPECT_EQ(find_signature(it.id), &it);
    for (const char* pattern : {it.pattern, it.blank, it.after})
      EXPECT_TRUE(pattern == nullptr || RE2(pattern).ok()) << it.id;
    EXPECT_FALSE(matches(it, "")) << it.id;
    EXPECT_TRUE(it.kind >= Signature::Kind::kException || *it.remedy != '\0') << it.id;
  }
}

}  // namespace
}  // namespace sparkd::test
