#include "core/diagnosis/clues.h"

#include "core/diagnosis/signatures.h"
#include "core/text/text.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

// Returns the clue of the root, which is empty if there is none.
v1::Clue root_in(const std::string& text) {
  std::vector<v1::LogLine> log;
  for (const std::string& line : split(text, '\n')) log.emplace_back().set_text(line);
  const std::vector<v1::Clue> clues = find_clues(log);
  return clues.size() > 1 ? clues[clues.size() - 2] : v1::Clue();
}

std::string raised(const std::string& exception, const std::string& function = "run",
                   const std::string& source = "f()") {
  return fmt::format(
      "Traceback (most recent call last):\n  File \"/lib/e.py\", line 3, in start\n    go()\n"
      "  File \"/lib/inner.py\", line 9, in {}\n    {}\n    ^^^\n{}\n",
      function, source, exception);
}

std::string prefixed(const std::string& prefix, const std::string& text) {
  std::string lines;
  for (const std::string& line : split(trim(text), '\n')) lines += prefix + line + "\n";
  return lines;
}

constexpr const char* kWhileHandling = "\nDuring handling of the above exception, another exception occurred:\n\n";
constexpr const char* kCausing = "\nThe above exception was the direct cause of the following exception:\n\n";

// How one engine reports an exception that ends a worker, and how it goes about its work.
struct Dialect {
  std::function<std::string(const std::string&)> fatal;
  std::string progress;
};

std::vector<Dialect> dialects() {
  const std::string parent = raised("RuntimeError: Engine core initialization failed. See root cause above.");
  const auto vllm = [parent](const std::string& prefix) {
    return Dialect{[=](const std::string& it) {
                     return prefixed(prefix + "ERROR 05-01 10:00:00 [core.py:70] ",
                                     "EngineCore failed to start.\n" + it) +
                            prefixed("(APIServer pid=1) ", parent);
                   },
                   prefix + "INFO 05-01 10:00:00 [loader.py:5] Loading weights took 3 seconds\n"};
  };
  return {
      vllm("(EngineCore pid=2) "),
      vllm("\x1b[1;36m(EngineCore_DP0 pid=2)\x1b[0;0m "),
      vllm("(EngineCore pid=2) (RayWorkerWrapper pid=9, ip=192.0.2.1) "),
      {[](const std::string& it) {
         return "[2026-05-01 10:00:00 TP0] Scheduler hit an exception: " + it +
                "\n[2026-05-01 10:00:00 TP1] Load weight end.\n[2026-05-01 10:00:01] Rank 0 scheduler is dead.\n" +
                raised("EOFError");
       },
       "[2026-05-01 10:00:00 TP0] Load weight begin. avail mem=90 GB\n"},
      {[](const std::string& it) {
         return prefixed("[rank1]: ", it) +
                raised("torch.distributed.elastic.multiprocessing.errors.ChildFailedError:");
       },
       "I0501 10:00:00.000000 77 torch/distributed/run.py:7] joined the group\n"},
      {[](const std::string& it) {
         return "[05/01/2026-10:00:00] [TRT-LLM] [RANK 0] [E] Failed to initialize executor on rank 0\n"
                "[05/01/2026-10:00:00] [TRT-LLM] [RANK 0] [E] " +
                it + raised("RuntimeError: Executor worker returned error");
       },
       "[05/01/2026-10:00:00] [TRT-LLM] [I] Using the PyTorch back end\n"},
  };
}

TEST(Clues, FindTheRootInEveryEnginesLog) {
  const std::string failed = raised("subprocess.CalledProcessError: Command '['cc']' returned non-zero exit status 1.");
  const std::vector<std::array<std::string, 3>> cases{
      {raised("a.b.Refusal: not today"), "exception", "a.b.Refusal: not today"},
      {raised("NotImplementedError", "rope", "raise NotImplementedError"), "exception",
       "NotImplementedError at inner.py:9 in rope: raise NotImplementedError"},
      {raised("OSError: the first") + kCausing + raised("ValueError: the second"), "exception", "OSError: the first"},
      {raised("ImportError: no fast path") + kWhileHandling + raised("TypeError: in the slow one", "slow"), "exception",
       "TypeError: in the slow one"},
      {raised("KeyError: 'a' 'b'") + kWhileHandling + raised("TypeError: is None", "shutdown"), "exception",
       "KeyError: 'a' 'b'"},
      {failed + kCausing +
           raised(
               "RuntimeError: Ninja build failed. Ninja output:\n[1/2] cc\nk.cu:1:2: fatal error: x.h: No such file"),
       "header", "k.cu:1:2: fatal error: x.h: No such file"},
      {failed + kCausing + raised("RuntimeError: Error raised in subprocess:") + raised("LookupError: no such codec"),
       "exception", "LookupError: no such codec"},
      {raised("torch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:\nTypeError: bad stride\n\nSet X=1"),
       "exception", "TypeError: bad stride"},
      {raised("ray.exceptions.RayTaskError(OverflowError): ray::W.run() (pid=9, ip=192.0.2.1)\n"
              "  File \"/lib/w.py\", line 1, in run\nOverflowError: too far"),
       "exception", "OverflowError: too far"},
      {raised("pydantic.ValidationError: 1 validation error for C\nblock_size\n  Input should be 16 [type=literal]"),
       "setting", "block_size: Input should be 16"},
      {failed, "wrapper", "subprocess.CalledProcessError: Command '['cc']' returned non-zero exit status 1."},
  };
  for (const Dialect& dialect : dialects()) {
    const std::string survived = raised("ModuleNotFoundError: No module named 'extra'") + dialect.progress;
    const std::string afterwards = "Exception ignored in: <function X.__del__>\n" + raised("AttributeError: gone");
    for (const auto& [error, signature, words] : cases) {
      const std::string log = fmt::format("{}{}{}", survived, dialect.fatal(error), afterwards);
      SCOPED_TRACE(log);
      EXPECT_EQ(root_in(log).signature(), signature);
      EXPECT_EQ(root_in(log).root(), words);
    }
    EXPECT_EQ(root_in(survived).signature(), "");
    for (const std::string output : {"/usr/bin/ld: cannot find -lcuda", "as: error: unknown opcode"})
      EXPECT_EQ(root_in(fmt::format("{}{}\n{}", survived, output, dialect.fatal(failed))).root(), output)
          << dialect.fatal(failed);
  }
}

TEST(Clues, TellInterleavedProcessesApart) {
  for_all(
      [] {
        std::array<Strings, 3> lines{
            split(trim(prefixed("(Worker pid=3) ERROR 05-01 10:00:00 [w.py:8] ",
                                "WorkerProc failed to start.\n" + raised("AssertionError", "check", "assert a == b"))),
                  '\n'),
            split(trim(prefixed("(Core pid=2) ", raised("Exception: WorkerProc initialization failed"))), '\n'),
            Strings(4, "(Worker pid=4) INFO 05-01 10:00:00 [w.py:1] Loading")};
        std::string log;
        while (!lines[0].empty() || !lines[1].empty()) {
          Strings& next = lines.at(*rc::gen::resize(100, rc::gen::inRange(0, 3)));
          if (next.empty()) continue;
          log += next.front() + "\n";
          next.erase(next.begin());
        }
        RC_ASSERT(root_in(log).root() == "AssertionError at inner.py:9 in check: assert a == b");
      },
      50);
}

TEST(Clues, LookIntoAnExceptionGroup) {
  const std::string group =
      "  + Exception Group Traceback (most recent call last):\n"
      "  |   File \"/lib/e.py\", line 3, in <module>\n"
      "  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)\n"
      "  +-+---------------- 1 ----------------\n" +
      prefixed("    | ", raised("ValueError: in a task")) + "    +------------------------------------\n";
  EXPECT_EQ(root_in(group).root(), "ValueError: in a task");
  EXPECT_EQ(root_in("ERROR:    Exception in ASGI application\n" + group).signature(), "");
}

TEST(Clues, BlameNothingThatTheEngineHasSurvived) {
  const std::string error = raised("RuntimeError: CUDA out of memory");
  const std::string end = prefixed("(APIServer pid=1) ", raised("RuntimeError: Engine core initialization failed."));
  for (const std::string& survived : {
           prefixed("WARNING 05-01 10:00:00 [a.py:1] ", error),
           prefixed("ERROR 05-01 10:00:00 [a.py:1] ", "Failed to load plugin x\n" + error),
           prefixed("ERROR 05-01 10:00:00 [a.py:1] ", "No fused kernel; falling back to the plain one\n" + error),
           prefixed("(APIServer pid=1) ",
                    error + R"(INFO:     192.0.2.1:5 - "POST /v1/completions HTTP/1.1" 400 Bad Request)"),
           error + "WARNING 05-01 10:00:00 [a.py:2] Retrying with a smaller batch\n",
           std::string("/lib/a.py:1: UserWarning: cannot load it\n  CUDA out of memory\n"),
       })
    EXPECT_EQ(root_in(survived + end).signature(), "engine-core") << survived;
  EXPECT_EQ(root_in(error + "vllm serve: error: unrecognized arguments: --x").signature(), "flag");
  EXPECT_EQ(root_in(prefixed("ERROR 05-01 10:00:00 [a.py:1] ", "Its handler failed.\n" + raised("EngineDeadError: x")))
                .signature(),
            "engine-core");
}

std::string core_fails(const std::string& exception) {
  return dialects().front().fatal(raised(exception));
}

TEST(Clues, BlameNoRemarkOfNccl) {
  const std::string remarks = prefixed("n:7:7 [0] NCCL INFO ",
                                       "NET/Plugin: libnccl-net.so: cannot open shared object file\n"
                                       "dlvsym failed on probe - libmlx5.so: undefined symbol: probe\nInit COMPLETE");
  EXPECT_EQ(root_in(remarks + core_fails("TypeError: one argument too many")).root(),
            "TypeError: one argument too many");
  EXPECT_EQ(root_in(raised("TypeError: one argument too many") + remarks).signature(), "exception");
  const std::string warning = "n:7:7 [0] ibvwrap.cc:3 NCCL WARN Call to ibv_modify_qp failed with 110\n";
  EXPECT_EQ(
      root_in(remarks + warning + remarks + core_fails("RuntimeError: NCCL error: unhandled system error")).signature(),
      "rdma");
}

TEST(Clues, BlameNoLossOfAPeerThatOnlyFollowsATraceback) {
  const std::string reset = "recv(17) failed: Connection reset by peer (104)\n";
  const std::string banner = "-----\nPrimary job  terminated normally, but 1 process returned\n-----\n";
  for (const std::string& after : {reset, banner + reset, reset + banner, std::string("scheduler is dead\n")}) {
    for (const char* own : {"RuntimeError: the checkpoint is odd", "RuntimeError: CUDA error: unknown error"})
      EXPECT_EQ(root_in(raised(own) + after).root(), own) << after;
  }
  for (const std::string& log :
       {raised("RuntimeError: Connection closed by peer") + banner, raised("RuntimeError: the store said:") + reset,
        raised("RuntimeError: NCCL error: unhandled system error") + reset,
        prefixed("[rank1]: ", raised("RuntimeError: a collective has failed") + reset)})
    EXPECT_EQ(root_in(log).signature(), "peer-lost") << log;
}

TEST(Clues, BlameASurvivedLineOnlyIfItsCallerGotNoFurther) {
  const std::string no_nvcc = "/bin/sh: 1: nvcc: not found\n";
  const std::string other = "(APIServer pid=1) INFO 05-01 10:00:00 [a.py:1] Read the chat template\n";
  const std::string ninja = core_fails("subprocess.CalledProcessError: Command '['ninja']' returned 1.");
  EXPECT_EQ(
      root_in(no_nvcc + dialects().front().progress + core_fails("RuntimeError: NCCL error: unhandled system error"))
          .signature(),
      "nccl");
  EXPECT_EQ(root_in("(APIServer pid=1) No answer from the Hub (NameResolutionError)\n" + other + ninja).signature(),
            "wrapper");
  EXPECT_EQ(root_in(no_nvcc + other + ninja).signature(), "no-compiler");
  EXPECT_EQ(root_in(no_nvcc + other + "ld: cannot find -lz\n" + other + ninja).signature(), "library");
  EXPECT_EQ(root_in("ptxas k.ptx, line 5; fatal : Unsupported .version 9.0\nptxas fatal : Ptx assembly aborted\n" +
                    other + ninja)
                .signature(),
            "ptxas");
}

TEST(Clues, SeeThatTheCoreProcessHasDied) {
  const std::string died =
      "(APIServer pid=1) ERROR 05-01 10:00:00 [c.py:6] Engine core proc EngineCore_DP0 died unexpectedly, "
      "shutting down client.\n";
  EXPECT_EQ(root_in(died).signature(), "worker-died");
  EXPECT_EQ(root_in(core_fails("ValueError: its own reason") + died).root(), "ValueError: its own reason");
}

TEST(Clues, KeepWhatIsMissingIfItsHandlerOnlyGivesUp) {
  for (const std::string missing : {"ModuleNotFoundError: No module named 'fast'", "ImportError: no fast path",
                                    "FileNotFoundError: [Errno 2] No such file or directory: '/a/b'"}) {
    const std::string handled = raised(missing) + kWhileHandling;
    EXPECT_EQ(root_in(handled + raised("RuntimeError: no back end")).root(), missing);
    EXPECT_EQ(root_in(handled + raised("RuntimeError: no back end", "other")).root(), "RuntimeError: no back end");
    EXPECT_EQ(root_in(handled + raised("RuntimeError: CUDA out of memory")).signature(), "gpu-memory");
  }
}

TEST(Clues, NameTheFileThatCannotBeParsed) {
  for (const std::string error : {"SyntaxError: invalid syntax", "IndentationError: unexpected indent",
                                  "TabError: inconsistent use of tabs and spaces in indentation"}) {
    const std::string place = "  File \"/lib/patched.py\", line 12\n    x = 1\n    ^\n";
    EXPECT_EQ(root_in(raised(place + error)).root(), error + " at /lib/patched.py:12: x = 1");
    EXPECT_EQ(root_in(place + error).root(), error + " at /lib/patched.py:12: x = 1");
  }
}

TEST(Clues, ReadTheMessageOfARustPanic) {
  const std::string panic = "thread 'main' panicked at src/main.rs:10:5:";
  const std::string note = "\nnote: run with `RUST_BACKTRACE=1` environment variable to display a backtrace\n";
  EXPECT_EQ(root_in(panic + "\nload_layer: odd shape" + note).root(), panic + " load_layer: odd shape");
  EXPECT_EQ(root_in(panic + "\nbind: Address already in use" + note).signature(), "port");
}

TEST(Clues, ReadNativeCrashes) {
  const std::string died = "(Core pid=2) ERROR 05-01 10:00:00 [e.py:1] Worker proc W-0 died unexpectedly\n";
  EXPECT_EQ(root_in("Fatal Python error: Segmentation fault\n\nThread 0x1 (most recent call first):\n"
                    "  File \"/lib/threading.py\", line 5 in wait\n\nCurrent thread 0x2 (most recent call first):\n"
                    "  File \"/lib/ops.py\", line 7 in gemm\n  File \"/lib/model.py\", line 1 in forward\n" +
                    died + raised("TypeError: in the parent"))
                .root(),
            "Fatal Python error: Segmentation fault at ops.py:7 in gemm");
  for (const std::string crash :
       {"!!!!!!! Segfault encountered !!!!!!!", "(W pid=9) *** SIGSEGV received at time=1 ***",
        "[n:9 :0:9] Caught signal 11 (Segmentation fault: address not mapped)", "[2026-05-01 10:00:00] Exit code: -11"})
    EXPECT_EQ(root_in(fmt::format("{}\n(W pid=8) INFO 05-01 10:00:00 [w.py:1] Loading\n{}", crash, died)).signature(),
              "segfault")
        << crash;
  const std::string aborted = "Fatal Python error: Aborted\n" + died;
  const std::string thrown = "terminate called after throwing an instance of 'std::length_error'\n  what():  ";
  EXPECT_EQ(root_in(thrown + "too long\n" + aborted).root(), "std::length_error: too long");
  EXPECT_EQ(root_in(thrown + "Watchdog caught collective operation timeout\n" + aborted).signature(),
            "collective-timeout");
}

TEST(Clues, ReadLlamaCppWithAndWithoutItsPrefixes) {
  for (const bool stamped : {false, true}) {
    const auto log = [&](const std::string& error) {
      const auto line = [&](const char* level, const std::string& text) {
        return (stamped ? fmt::format("0.00.010.500 {} ", level) : "") + text + "\n";
      };
      return line("E", "ggml_cuda_init: failed to initialize CUDA: no CUDA-capable device is detected") +
             line("I", "srv    load_model: loading model 'm.gguf'") + line("E", error) +
             line("E", "common_init_from_params: failed to create context with model 'm.gguf'") +
             line("I", "srv    operator(): cleaning up before exit...") +
             line("E", "main: exiting due to model loading error") + "Segmentation fault (core dumped)\n";
    };
    for (const auto& [error, signature] : std::map<std::string, std::string>{
             {"llama_model_load: error loading model: done_getting_tensors: wrong number of tensors", "gguf"},
             {"llama_model_load: error loading model: something new", "gguf-unread"},
             {"alloc_tensor_range: failed to allocate CUDA0 buffer of size 9", "host-memory"},
             {"llama_init_from_model: n_ubatch is invalid", "error"},
             {"/src/graph.cpp:12: GGML_ASSERT(n > 0) failed", "assertion"}}) {
      EXPECT_EQ(root_in(log(error)).signature(), signature) << log(error);
      EXPECT_EQ(root_in(log(error)).root(), error);
    }
  }
}

TEST(Clues, BlameACompileCacheOnlyIfAGraphCameFromIt) {
  const std::string error =
      "Traceback (most recent call last):\n  File \"/lib/vllm/compilation/caching.py\", line 1, in "
      "__call__\nTypeError: x y\n";
  EXPECT_EQ(root_in(error).signature(), "exception");
  EXPECT_EQ(root_in("INFO 05-01 10:00:00 [b.py:1] Directly load the compiled graph\n" + error).signature(),
            "stale-graph");
}

TEST(Clues, PutTheEnginesFigureInTheRemedy) {
  EXPECT_THAT(root_in(raised("ValueError: To serve at least one request with the model's max seq len (9000), more is "
                             "needed. The estimated maximum model length is 4096."))
                  .remedy(),
              HasSubstr("`-o max_model_len=4096`"));
}

TEST(Clues, OfAnyLogAreKnownAndSmall) {
  for_all([] {
    const v1::Clue clue = root_in(text_from({"\n",
                                             "\n",
                                             " ",
                                             "(W pid=1) ",
                                             "ERROR 05-01 10:00:00 [a.py:1] ",
                                             "[rank0]:",
                                             "Traceback (most recent call last):\n",
                                             "  File \"a\", line 1, in b\n",
                                             "  File \"a\", line 1 in b\n",
                                             "KeyError: ",
                                             "1 validation error",
                                             kCausing,
                                             kWhileHandling,
                                             "Fatal Python error: ",
                                             "terminate called",
                                             "  | ",
                                             ":",
                                             "\xff",
                                             "failed",
                                             std::string(600, 'x')}));
    RC_ASSERT(clue.signature().empty() || find_signature(clue.signature()) != nullptr);
    RC_ASSERT(clue.root().size() < 500U && clue.lines_size() <= 4);
  });
}

}  // namespace
}  // namespace sparkd::test
