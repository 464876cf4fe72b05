#include "core/diagnosis/signatures.h"

#include <algorithm>
#include <array>

namespace sparkd::core {
namespace {

using enum Signature::Kind;

constexpr auto kSignatures = std::to_array<Signature>({
    {"free-memory", kCause, "on startup is less than desired [CG]PU memory utilization",
     "the engine found less free memory than its fraction asks for",
     "lower it with -o gpu_memory_utilization=, or end what else holds memory there"},
    {"no-kv-cache", kMemory, "No available memory for the cache blocks|Not enough memory. Please try to increase",
     "no memory was left for the KV cache",
     "raise gpu_memory_utilization, or use more nodes or a smaller quantization"},
    {"context-too-long", kMemory,
     "To serve at least one request with the model|larger than the maximum number of tokens",
     "the KV cache cannot hold one request of the full context",
     "lower max_model_len to the length that the line names, or raise gpu_memory_utilization"},
    {"context-over-model", kCause, "is greater than the derived max_model_len",
     "max_model_len is more than the model's configuration allows", "lower it to the length that the line names"},
    {"gpu-memory", kMemory, "CUDA out of memory|CUDA error: out of memory|OutOfMemoryError|cudaMalloc failed: out of",
     "the GPU ran out of memory", "lower gpu_memory_utilization, max_num_batched_tokens or max_num_seqs"},
    {"compiler-killed", kMemory, R"(Killed signal terminated program|'?(cicc|ptxas)'? died due to signal 9|code=137\])",
     "a compiler was killed for lack of memory", "allow fewer at once, with -e MAX_JOBS=2"},
    {"ray-memory", kMemory, "killed due to the node running low on memory", "Ray killed a worker for lack of memory",
     "leave RAY_memory_monitor_refresh_ms at 0, or pass --no-ray"},
    {"unbalanced-memory", kCause, "The memory capacity is unbalanced",
     "the nodes' free memory differs too much for SGLang",
     "end what holds memory on one of them, or pass -e SGLANG_ENABLE_TP_MEMORY_INBALANCE_CHECK=0"},
    {"heads", kCause, "must be divisible by tensor parallel size",
     "the model's heads cannot be divided among the ranks", "choose a --tp that divides them, or use --pp"},
    {"architecture", kCause,
     "Model architectures .* are not supported|does not recognize this architecture|unknown model architecture",
     "the engine does not know this model's architecture",
     "use a newer image, or the mod that the recipe was written for"},
    {"flag", kCause, "error: unrecognized arguments|error: argument --|error: invalid argument: -",
     "the engine refuses a flag", "correct the flag, or use the image that the recipe was written for"},
    {"remote-code", kCause, "trust_remote_code=True` to allow|contains custom code which must be executed",
     "the model has code of its own", "if you trust it, pass `-- --trust-remote-code`"},
    {"gated", kCause, "GatedRepoError|Cannot access gated repo", "the model is gated",
     "accept its terms on the Hub, and run `sparkd secret set HF_TOKEN`"},
    {"not-cached", kCause, "LocalEntryNotFoundError", "the engine wants a file that is not in the node's cache",
     "check the model's name; `sparkd pull MODEL` fetches it, or says why it cannot"},
    {"damaged-weights", kCause, "SafetensorError|Error while deserializing header", "a file of weights is damaged",
     "run `sparkd model verify`"},
    {"no-kernel", kCause, "no kernel image is available for execution", "the image has no kernels for this GPU",
     "use an image that is built for it"},
    {"no-compiler", kCause, R"(InvalidCxxCompiler|No working C\+\+ compiler found|Failed to find C compiler)",
     "the image has no compiler", "use one that has, or pass -e TORCH_COMPILE_DISABLE=1"},
    {"gpu-lost", kCause, "Failed to initialize NVML: Unknown Error", "the container has lost its GPU",
     "a new start brings it back; after `systemctl daemon-reload`, `-o gpu_access_mode=cdi` avoids it"},
    {"gpu-fault", kCause, "illegal memory access was encountered|an illegal instruction was|unspecified launch failure",
     "a GPU kernel has crashed", "look for an Xid in `sparkd events`, and try another image or back end"},
    {"port", kCause, "EADDRINUSE|Errno 98. (error while|Address already in use)", "a port is in use",
     "choose another with --port or --master-port"},
    {"disk", kCause, "No space left on device", "a disk or /dev/shm is full",
     "free some space, for instance with `sparkd image prune`"},
    {"semaphores", kCause, R"(SemLock\._rebuild)", "the rank's semaphores were deleted, as logind does at a logout",
     "run `sudo loginctl enable-linger USER` there, or leave out `ipc: host`"},
    {"ray-placement", kCause, "No available node types can fulfill resource request", "Ray cannot place the workers",
     "remove VLLM_HOST_IP from the recipe, or pass --no-ray"},
    {"rdma", kCause, "ibv_(modify_qp|reg_mr\\w*|create_\\w+) failed|NET/IB ?: Got completion .*(status|error)",
     "RDMA has failed", "check the cable, and the addresses and MTU at both of its ends"},

    {"collective-timeout", kSymptom, "Watchdog caught collective operation timeout",
     "it waited too long for another rank",
     "if that rank was compiling, its caches are warm now; otherwise try the system's libnccl.so.2 in place of pip's"},
    {"worker-died", kSymptom, "(Worker proc|WorkerProc).* died unexpectedly|ActorDiedError",
     "a worker process has died", "look in `sparkd events` and that node's kernel log for what ended it"},
    {"peer-lost", kSymptom, "Connection (closed|reset) by peer|remote process exited|ncclRemoteError",
     "it lost its connection to another rank", "check the other ranks' logs, and the link"},
    {"worker-stalled", kSymptom, R"(RPC call to \w+ timed out)", "a worker did not answer in time",
     "check the other ranks' logs, and the link"},
    {"engine-core", kSymptom,
     "Engine core initialization failed|EngineDeadError|WorkerProc initialization failed|Executor failed|"
     "RuntimeError: cancelled",
     "its core process has failed", ""},

    {"setting", kException, R"((^|[\])] ) +(Value error|Assertion failed), \S| \[type=\w+, input_value=)", "", ""},
    {"exception", kException, R"((^|[\])] )[\w.]*[a-z](Error|Exception): \S)", "", ""},
});

}  // namespace

std::span<const Signature> signatures() {
  return kSignatures;
}

const Signature* find_signature(std::string_view id) {
  const auto* const found = std::ranges::find(kSignatures, id, &Signature::id);
  return found != kSignatures.end() ? found : nullptr;
}

}  // namespace sparkd::core
