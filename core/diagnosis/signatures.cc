#include "core/diagnosis/signatures.h"

#include <algorithm>
#include <array>
#include <deque>

#include <re2/re2.h>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

using enum Signature::Kind;

constexpr const char* kIfKernelsFail =
    "try another image with `--image`, or another back end; for vLLM, pass `-- --attention-backend TRITON_ATTN` or "
    "`-- --enforce-eager`";
constexpr const char* kIfNotInContainer =
    "mount it with `-v /PATH/ON/NODE:/PATH`, apply the mod that brings it with `--apply-mod`, or correct its path";

// Where two match, the first counts. So the particular comes before the general.
constexpr auto kSignatures = std::to_array<Signature>({
    // Memory
    {"free-memory", kCause, "on startup is less than desired [CG]PU memory utilization",
     "the engine found less free memory than its fraction asks for: {}",
     "lower it with -o gpu_memory_utilization=, or end what else holds memory there"},
    {"memory-profiling", kCause, "Error in memory profiling",
     "another program freed memory while the engine measured it: {}",
     "start it again once the others have settled, or fix the KV cache's size with `-- --kv-cache-memory-bytes 20G`"},
    {"no-kv-cache", kMemory,
     "No available memory for the cache blocks|Not enough memory. Please try to increase|leave no GPU memory for the "
     "KV",
     "no memory was left for the KV cache",
     "raise gpu_memory_utilization, or use more nodes or a smaller quantization"},
    {"context-too-long", kMemory,
     "To serve at least one request with the model|larger than the maximum number of tokens",
     "the KV cache cannot hold one request of the full context: {}",
     "pass `-o max_model_len=LENGTH`, or raise gpu_memory_utilization",
     R"((?:estimated maximum model length is |stored in KV cache \()(?P<LENGTH>\d+))"},
    {"context-over-model", kCause, "is greater than the derived (max_model_len|context_length)",
     "max_model_len is more than the model's configuration allows: {}", "pass `-o max_model_len=LENGTH`",
     R"(derived \w+ \((?:\w+=)?(?P<LENGTH>\d+))"},
    {"mamba-blocks", kCause, "exceeds available Mamba cache blocks",
     "the cache has too few blocks for max_num_seqs: {}",
     "pass `-- --max-num-seqs COUNT`, or raise gpu_memory_utilization", R"(cache blocks \((?P<COUNT>\d+))"},
    {"batch-too-small", kCause,
     R"(must be <= max_num_batched_tokens|max_num_batched_tokens \(\d+\) (is smaller|must be))"
     "|is larger than max_num_batched_tokens",
     "max_num_batched_tokens is too small for this model: {}", "raise it, as with `-- --max-num-batched-tokens 8192`"},
    {"gpu-shared-memory", kCause,
     "out of resource: (shared memory|.*Hardware limit)|MaxDynamicSharedMemorySize|"
     "(?i:(too much|insufficient|exceeds?( the)?( device| available)?) shared "
     R"((memory|data)|shared memory.{0,60}(exceed|too large|limit of)|allowed dynamic shared memory|smem.{0,30}(exceed|smem_capacity)))",
     "a kernel wants more shared memory than this GPU has: {}",
     "tune MoE kernels with `sparkd tune`, choose another back end with `-- --attention-backend` or `-- "
     "--moe-backend`, "
     "or use an image that is built for this GPU"},
    {"gpu-memory", kMemory,
     "CUDA out of memory|CUDA error: out of memory|torch[\\w.]*OutOfMemoryError|cudaMalloc.* out of memory|"
     "CUDA_ERROR_OUT_OF_MEMORY|CUBLAS_STATUS_ALLOC_FAILED|\\[CUDA\\]: out of memory",
     "the GPU ran out of memory",
     "lower gpu_memory_utilization, max_num_batched_tokens or max_num_seqs; for llama.cpp, lower ctx_size"},
    {"compiler-killed", kMemory, R"(Killed signal terminated program|'?(cicc|ptxas)'? died due to signal 9|code=137\])",
     "a compiler was killed for lack of memory", "allow fewer at once, with -e MAX_JOBS=2"},
    {"ray-memory", kMemory, "killed due to the node running low on memory", "Ray killed a worker for lack of memory",
     "leave RAY_memory_monitor_refresh_ms at 0, or pass --no-ray"},
    {"unbalanced-memory", kCause, "The memory capacity is unbalanced",
     "the nodes' free memory differs too much for SGLang",
     "end what holds memory on one of them, or pass -e SGLANG_ENABLE_TP_MEMORY_INBALANCE_CHECK=0"},

    // The network between ranks
    {"interface", kCause,
     "Unable to find (address|interface) for:|no socket interface found|No interfaces? found|No usable listening "
     "interface",
     "a variable names a network interface that this node lacks: {}",
     "take GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME out of the recipe's `env`, and sparkd sets them for each node"},
    {"address", kCause, "Cannot assign requested address|could not bind on any address",
     "it was given an address that this node lacks: {}",
     "pass `-o host=0.0.0.0`, and take VLLM_HOST_IP and other fixed addresses out of the recipe"},
    {"port", kCause,
     "EADDRINUSE|Errno 98. (error while|Address already in use)|Address already in use|couldn't bind HTTP",
     "a port is in use: {}", "choose another with --port or --master-port"},
    {"rdma", kCause, "ibv_(modify_qp|reg_mr\\w*|create_\\w+) failed|NET/IB ?: Got completion .*(status|error)",
     "RDMA has failed: {}", "check the cable, and the addresses and MTU at both of its ends, with `sparkd doctor`"},
    {"ray-placement", kCause,
     "No available node types can fulfill resource request|Cannot provide a placement group|has no GPU available",
     "Ray cannot place the workers", "remove VLLM_HOST_IP from the recipe, or pass --no-ray"},
    {"semaphores", kCause, R"(SemLock\._rebuild)", "the rank's semaphores were deleted, as logind does at a logout",
     "run `sudo loginctl enable-linger USER` there, or leave out `ipc: host`"},
    {"disk", kCause, "No space left on device|Error while creating shared memory segment", "a disk or /dev/shm is full",
     "free some space, for instance with `sparkd image prune`"},

    // The image, the driver and the GPU
    {"ptxas", kCause, "is not defined for option 'gpu-name'|Unsupported \\.version|PTX \\.version .* does not support",
     "the image's ptxas is too old for this GPU: {}",
     "pass `-e TRITON_PTXAS_PATH=/usr/local/cuda/bin/ptxas` if the image has CUDA 13, or use a newer image with "
     "`--image`"},
    {"driver", kCause,
     "unsupported toolchain|UNSUPPORTED_PTX_VERSION|UnsupportedPtxVersion|driver version is insufficient|"
     "NVIDIA driver on your system is too old|device kernel image is invalid|PTX JIT compilation failed",
     "the image's CUDA is newer than the node's driver: {}",
     "update the driver, or use an image that is built for this GPU and driver with `--image`"},
    {"driver-library", kCause,
     "unsupported display driver / cuda driver|forward compatibility was attempted|SYSTEM_DRIVER_MISMATCH",
     "the image's CUDA library does not match the node's driver: {}",
     "put the node's before the image's compat folder, with `-e LD_LIBRARY_PATH=/usr/lib/aarch64-linux-gnu`, or use "
     "another image with `--image`"},
    {"driver-updated", kCause, "Driver/library version mismatch|LibRmVersionMismatch",
     "the node's driver was updated while the old one is loaded: {}", "restart the node with `sudo reboot`"},
    {"no-kernel", kCause,
     "no kernel image is available for execution|NO_BINARY_FOR_GPU|Unsupported gpu architecture|"
     "No supported CUDA architectures|No compiled \\w+ .*(kernel|capability)|(?i:unsupported (cuda |sm "
     ")?arch(itecture)?\\b"
     "[^:]*$)|only support(s|ed on) .{0,40}(sm_?|SM ?|[cC]apability )\\d|kernel built for sm|FATAL: kernel .* is for "
     "sm",
     "the image has no kernels for this GPU: {}", "use an image that is built for it, with `--image`"},
    {"gpu-lost", kCause, "Failed to initialize NVML: Unknown Error", "the container has lost its GPU",
     "a new start brings it back; after `systemctl daemon-reload`, `-o gpu_access_mode=cdi` avoids it"},
    {"no-gpu", kCause,
     R"(No CUDA GPUs are available|Found no NVIDIA driver|no CUDA-capable device|Failed to infer device type|)"
     R"(libcuda\.so(\.1)?: cannot open|not compiled with CUDA enabled|0 active drivers|No accelerator .* available)",
     "the engine finds no GPU: {}",
     "run `sparkd doctor`, and use an image whose PyTorch and engine are built for CUDA, with `--image`"},
    {"too-few-gpus", kCause,
     "larger than the number of available GPUs|invalid device ordinal|local rank \\d+ is out of bounds",
     "the engine looks for more GPUs than the node has: {}", "give each rank a node with `--tp`, or pass `--solo`"},
    {"gpu-fault", kCause,
     "illegal memory access was encountered|an illegal instruction was|unspecified launch failure|misaligned address|"
     "device-side assert triggered|CUBLAS_STATUS_(EXECUTION_FAILED|INTERNAL_ERROR)",
     "a GPU kernel has crashed: {}", "look for an Xid in `sparkd events`, and try another image or back end"},
    {"cuda-library", kCause, R"(lib(cu|nv|nccl)\w*\.so[.\d]*: cannot open shared object)",
     "the engine was built for a CUDA that the image lacks: {}",
     "use an image, or in a mod a wheel, that is built for the node's CUDA, which on a Spark is CUDA 13 (cu130)"},
    {"mismatched-build", kCause,
     "undefined symbol|(GLIBC|GLIBCXX|CXXABI)_[\\d.]+' not found|operator \\w+::\\w+ does not exist|binary "
     "incompatibility|"
     "'_OpNamespace' '\\w+' object has no attribute|version \\(.*\\) does not match \\w+ version",
     "the image's libraries, such as the engine and PyTorch, were not built for each other: {}",
     "get a newer image with `--pull` or another with `--image`, and leave out any mod that installs packages"},
    {"library", kCause, "cannot open shared object file|cannot find -l\\w", "the image lacks a library: {}",
     "use another image with `--image`, install it in a mod, or name its folder with `-e LD_LIBRARY_PATH=`"},
    {"wrong-machine", kCause, "Exec format error", "a program is built for another kind of processor: {}",
     "use an image for this one, which on a Spark is arm64, with `--image`"},

    // Compiling at the start
    {"no-compiler", kCause,
     R"(InvalidCxxCompiler|No working C\+\+ compiler found|Failed to find C compiler|Could not find nvcc|Ninja is required|)"
     R"(No such file or directory: '(\S*/)?(nvcc|ninja|gcc|g\+\+|cc|c\+\+|ptxas)'|(nvcc|ninja|gcc|\+\+): (command )?not found|)"
     R"(CUDA_HOME environment variable is not set|cannot execute .cc1)",
     "the image has no compiler: {}", "use an image that has one, or pass -e TORCH_COMPILE_DISABLE=1"},
    {"python-headers", kCause, R"((Python|pyconfig)\.h: No such file)", "the image lacks Python's headers: {}",
     "run `apt-get install -y python3-dev` in a mod, or use an image that has them, with `--image`"},
    {"header", kCause,
     R"(error: '?\S+\.(h|hpp|cuh)(: No such file|' file not found)|(cannot|could not) open source file)",
     "the image lacks a header that a kernel is compiled with: {}",
     "use an image with the CUDA toolkit's development files, with `--image`, or install its -dev package in a mod"},
    {"compile", kCause,
     R"(\.(c|cc|cpp|cu|cuh|h|hpp|inl)[:(]\d[\d:]*\)?: (fatal |catastrophic )?error|(nvcc|ptxas) .*(fatal|error) *: |)"
     R"(PassManager::run failed|NVRTC_ERROR_COMPILATION|)"
     R"(undefined reference to|(gcc|g\+\+|c\+\+|cc1\w*): (fatal |internal compiler )?error)",
     "a kernel could not be compiled: {}", kIfKernelsFail},
    {"damaged-cache", kCause,
     R"((?s)^\S*(JSONDecodeError|UnpicklingError|EOFError: |FileNotFoundError|UnicodeDecodeError|file too short|)"
     R"(.*(file too short|invalid ELF header)).*(torch_compile_cache|torchinductor|\.triton/|\.cache/flashinfer|)"
     R"(_inductor/|compilation/(caching|backends)|triton/(runtime/cache|compiler/compiler))|)"
     R"((torch_compile_cache|\.triton/|\.cache/flashinfer)\S*: (file too short|invalid ELF)|Bytes object is corrupted)",
     "a file in a compile cache is damaged: {}",
     "start without the kept caches by passing `--no-cache-dirs`, or delete that cache's folder on the node"},

    // The model and its files
    {"harmony-vocabulary", kCause, R"(download or load vocab file|downloading or loading vocab|openaipublic\.blob)",
     "the tiktoken vocabulary could not be downloaded: {}",
     "put o200k_base.tiktoken and cl100k_base.tiktoken in a folder of each node, and pass `-v FOLDER:/tiktoken -e "
     "TIKTOKEN_ENCODINGS_BASE=/tiktoken`"},
    {"model-path", kCause,
     R"(Repo id must be in the form|Repo id must .*: '[/.~]|)"
     R"((Can't load the configuration of|Invalid repository ID or local directory specified:|)"
     R"(Incorrect path_or_model_id:) '[/.~]|failed to open GGUF file)",
     "the path of a model does not exist in the container: {}",
     "give its whole path on the node as the recipe's `model`, or mount its folder with `-v /PATH/ON/NODE:/PATH`"},
    {"chat-template-path", kCause,
     R"(appears path-like, but doesn't exist|looks like a file path, but it failed|--chat-template-file": .*failed to open|)"
     R"(is not a built-in template name|No such file or directory: '\S*\.jinja)",
     "the chat template's file is not where the command looks: {}", kIfNotInContainer},
    {"gated", kCause, "GatedRepoError|Cannot access gated repo|trying to access a gated repo", "the model is gated",
     "accept its terms on the Hub, and run `sparkd secret set HF_TOKEN`"},
    {"not-cached", kCause, "LocalEntryNotFoundError|OfflineModeIsEnabled|couldn't find them in the cached files",
     "the engine wants a file that is not in the node's cache",
     "check the model's name; `sparkd pull MODEL` fetches it, or says why it cannot"},
    {"no-such-model", kCause,
     "(Repository|Revision)NotFoundError|is not a valid model identifier|Invalid repository ID",
     "the Hub has no such model, or hides it: {}",
     "correct it with `-o model=ORG/MODEL`; for a private one, run `sparkd secret set HF_TOKEN`"},
    {"offline", kCause, "Temporary failure in name resolution|NameResolutionError|Name or service not known",
     "it cannot look up a host's name: {}",
     "check the node's DNS, or pass `--offline` if the nodes have all they need"},
    {"damaged-weights", kCause,
     "SafetensorError|Error while deserializing header|not within the file bounds|invalid magic (characters|number)|"
     "failed to read magic|PytorchStreamReader failed",
     "a file of weights is damaged: {}", "run `sparkd model verify MODEL`, or fetch the file again"},
    {"no-weights", kCause,
     R"(Cannot find any model weights|No such file or directory: \S*\.safetensors|failed to load GGUF split|)"
     "does not appear to have a file named",
     "a file of the model is missing: {}", "run `sparkd pull MODEL`, or complete the model's folder on every node"},
    {"remote-code", kCause, "trust_remote_code=True` to allow|contains custom code which must be executed",
     "the model has code of its own", "if you trust it, pass `-- --trust-remote-code`"},
    {"architecture", kCause,
     "Model architectures .* are not supported|does not recognize this architecture|unknown model architecture|"
     "has no (SGlang|SGLang|vLLM) implementation|Unknown architecture for|Unsupported architectures",
     "the engine does not know this model's architecture: {}",
     "use a newer image with `--pull` or `--image`, or the mod that the recipe was written for"},
    {"gguf", kCause,
     "missing tensor|tensor '.*' (not found|has wrong shape)|wrong number of tensors|key not found in model|"
     "unknown (pre-tokenizer|projector) type|has invalid ggml type|error loading model (hyperparameters|vocabulary)",
     "this build of llama.cpp and the GGUF file do not fit each other: {}",
     "use a newer image with `--pull` or `--image`, or another GGUF file of the model"},
    {"heads", kCause, "must be divisible by tensor parallel size|^AssertionError: \\d+ is not divisible by \\d",
     "the model's heads cannot be divided among the ranks: {}", "choose a --tp that divides them, or use --pp"},
    {"weights", kCause,
     "There is no module or parameter named|weights were not initialized from checkpoint|size mismatch for |"
     R"((?s:^(KeyError|AssertionError|RuntimeError: (The size of|start|shape)).*\n@ \S+ in (load_\w*weights?|\w*weight_loader)))",
     "the model's weights are not what the engine expects: {}",
     "use the image and the mods that the recipe was written for, or another quantization with `-o model=ORG/MODEL`"},

    {"split", kCause,
     "is not divisible by weight quantization|not aligned with the quantized weight shape|_per_partition.* is not "
     "divisible",
     "the quantized weights cannot be divided among so many ranks: {}",
     "choose a smaller --tp, use --pp, or pass `-- --enable-expert-parallel`"},
    {"quantization", kCause,
     "does not match the quantization method specified|Unknown quantization (type|config)|Cannot find the config file "
     "for|"
     "is not supported for the current GPU|No \\w+ MoE backend supports|Failed to find a kernel that can implement",
     "the engine cannot run this quantization here: {}",
     "leave out --quantization and --moe-backend, use a newer image with `--image`, or choose another with `-o "
     "model=ORG/MODEL`"},
    {"tokenizer", kCause,
     "Tokenizer class \\w+ does not exist|did not match any variant of untagged enum|Couldn't instantiate the backend "
     "tokenizer",
     "the image's Transformers cannot load this model's tokenizer: {}", "use a newer image with `--pull` or `--image`"},

    // The command
    {"pipeline", kCause, "Pipeline parallelism is not supported", "the engine cannot run this model in a pipeline: {}",
     "use --tp in place of --pp"},
    {"tool-parser", kCause, "requires --tool-call-parser", "tool calls need a parser: {}",
     "name the model's, as with `-- --tool-call-parser hermes`"},
    {"graph-capture", kCause,
     "not permitted when stream is capturing|previous error during capture|cudaErrorStreamCapture",
     "a CUDA graph could not be captured: {}", "pass `-- --enforce-eager`, or for SGLang `-- --disable-cuda-graph`"},
    {"engine-deadline", kCause, "Timed out waiting for engine.* to (start|send)",
     "the engine's own deadline for its start has passed: {}",
     "raise it, as with `-e VLLM_ENGINE_READY_TIMEOUT_S=3600`"},
    {"parser", kCause,
     "invalid (tool call|reasoning) parser|(Tool|Reasoning) parser '.*' not found|has not been registered",
     "the engine does not know a parser: {}", "name one that it has, or use a newer image with `--image`"},
    {"flag", kCause,
     "error: (unrecognized arguments|argument -|invalid argument: -|unknown argument|ambiguous option)|"
     "error while handling argument|Error: (No such option|Invalid value for)",
     "the engine refuses a flag: {}", "correct the flag, or use the image that the recipe was written for"},
    {"speculative", kCause,
     "validation errors? for SpeculativeConfig|^(Value|NotImplemented|Assertion)Error: .*(?i:speculative|draft model)|"
     "draft model .*(not compatible|must match)",
     "the engine refuses the settings for speculative decoding: {}",
     "correct or leave out --speculative-config, or the engine's other flags for a draft model"},
    {"flash-attention", kCause, "V cache.* requires (flash_attn|Flash Attention)",
     "a quantized V cache needs flash attention: {}", "pass `-- --flash-attn on`, or leave out --cache-type-v"},
    {"attention-backend", kCause, "No valid attention backend|Selected backend .* is not valid",
     "the attention back end does not suit this model or GPU: {}",
     "leave out --attention-backend and --kv-cache-dtype, or pass `-- --attention-backend TRITON_ATTN`"},

    // What any program may lack
    {"host-memory", kMemory,
     "std::bad_alloc|^MemoryError|can't allocate memory|Cannot allocate memory|insufficient memory|"
     "(failed|unable) to allocate .*buffer",
     "memory ran out: {}", "shorten the context with `-o max_model_len=LENGTH`, or use a smaller quantization"},
    {"open-files", kCause, "Too many open files", "it has too many files open: {}",
     "raise `nofile` in the `ulimit` of the recipe's `executor_config`"},
    {"module", kCause, "^[\\w.: /-]*No module named ", "the image lacks a Python module: {}",
     "use an image that has it, with `--image`, or `pip install` its package in a mod"},
    {"versions", kCause, "^ImportError: (cannot import name|.*(requires|is required))",
     "the versions of the image's Python packages do not fit each other: {}",
     "use another image with `--image`, or `pip install` a matching version in a mod"},
    {"permission", kCause, "^PermissionError|Read-only file system", "it may not use a file: {}",
     "mount it without `:ro`, or run as its owner with `-o user=root`"},
    {"path", kCause,
     R"(^FileNotFoundError: .*['"/]|can't open file '|failed to open file|/\S*: No such file or directory|)"
     R"(No adapter found for|[ '"`(]/\S+ (does not exist|doesn't exist|(was |is )?not found)|(not found|does not exist)( at)?:? '?/)",
     "a file does not exist in the container: {}", kIfNotInContainer},
    {"stale-graph", kCause,
     R"(\n@ \S*(compilation/caching\.py|standalone_compile\.py|aot_compile\.py|torch_compile_cache/|/torchinductor))",
     "a graph from the compile cache has failed: {}",
     "start without that cache by passing `-e VLLM_DISABLE_COMPILE_CACHE=1` or `--no-cache-dirs`, or delete "
     "~/.cache/vllm/torch_compile_cache on the node",
     nullptr, "Directly load"},

    {"collective-timeout", kSymptom, "Watchdog caught collective operation timeout",
     "it waited too long for another rank",
     "if that rank was compiling, its caches are warm now; otherwise try the system's libnccl.so.2 in place of pip's"},

    // Each signal as Python, a shell, Ray, Open MPI, UCX and a parent process tell of it.
    {"segfault", kSignal,
     R"(Segmentation fault|Segfault encountered|segmentation violation|SIGSEGV( received|[):])|(?i:exit ?code)\W+-11\b|': -11\b)",
     "a process has crashed with a segmentation fault: {}", kIfKernelsFail},
    {"bus-error", kSignal, R"(Bus error|SIGBUS( received|[):])|(?i:exit ?code)\W+-7\b|': -7\b)",
     "a process has crashed with a bus error, as when a mapped file is cut short or /dev/shm is full: {}",
     "run `sparkd model verify MODEL`, and raise any `shm_size` that the recipe sets"},
    {"illegal-instruction", kSignal, R"(Illegal instruction|SIGILL( received|[):])|(?i:exit ?code)\W+-4\b|': -4\b)",
     "a process has met an instruction that this processor lacks: {}",
     "use an image that is built for it, with `--image`"},
    {"aborted", kSignal,
     R"(Fatal Python error: |\bAborted +\(core|SIGABRT( received|:)|(?i:exit ?code)\W+-6\b|': -6\b|double free or corruption|)"
     R"(^(free|malloc|munmap_chunk)\(\): |^terminate called without)",
     "a process has aborted: {}", kIfKernelsFail},

    {"actor-failed", kWrapper, "an error raised in its creation task", "its log shows {}", ""},
    {"worker-died", kDeath,
     "(Worker proc|WorkerProc|Engine core proc).* died unexpectedly|ActorDiedError|scheduler is dead|': -9\\b",
     "a worker process has died", "look in `sparkd events` and that node's kernel log for what ended it"},
    {"peer-lost", kSymptom, "Connection (closed|reset) by peer|remote process exited|ncclRemoteError",
     "it lost its connection to another rank", "check the other ranks' logs, and the link"},
    {"peer-absent", kSymptom, "DistStoreError|client socket has timed out|waiting for clients|connectFullMesh failed",
     "it could not reach another rank: {}", "check the other ranks' logs, and the link with `sparkd doctor`"},
    {"worker-stalled", kSymptom, R"(RPC call to \w+ timed out|RayChannelTimeoutError|Watchdog timeout)",
     "a worker did not answer in time", "check the other ranks' logs, and the link"},

    {"nccl", kWrapper, "NCCL error.*(unhandled|internal|invalid usage)", "NCCL has failed: {}",
     "pass `-e NCCL_DEBUG=WARN` to have it say why, and check the link with `sparkd doctor`"},
    {"wrapper", kWrapper,
     R"(^[\w.]*(CalledProcessError|CompilationError|CppCompileError|PTXASError|BackendCompilerFailed|RayTaskError|)"
     R"(RemoteTraceback|ExceptionGroup|SubprocException)|^[\w.]*InductorError: (CalledProcess|CppCompile|Subproc)|)"
     R"(Ninja build failed|Error building extension|raised in subprocess|failed to be inspected|Worker failed with error|)"
     R"((Capture|capture) \w+ graph failed|^Error in inspecting|^ninja: build stopped|^FAILED: |^collect2: |)"
     R"((?i:failed to (load|create) (the )?(\w+ )?(model|context))|^\w+: \w+ failed$|: (CUDA|fatal) error$)",
     "its log shows {}", ""},
    {"engine-core", kEcho,
     "Engine core initialization failed|EngineDeadError|WorkerProc initialization failed|Executor failed|"
     "RuntimeError: cancelled|Engine process failed to start|Executor worker returned error|ChildFailedError|"
     "(EngineCore|WorkerProc) (failed|hit an|encountered)|Received sigquit from a child|Initialization failed. Please "
     "see",
     "its core process has failed", ""},
    {"echo", kEcho,
     R"(^[\w.]*(KeyboardInterrupt|SystemExit|CancelledError|BrokenPipeError|BrokenProcessPool|SignalException|)"
     R"(ContextTerminated|GeneratorExit)|^[\w.]*(EOFError|TimeoutError|queue\.Empty)(\n|$))",
     "its log shows {}", ""},

    {"setting", kException, R"(^\S*ValidationError: \d+ validation error)", "it refuses a setting: {}",
     "correct that setting in the recipe, or with `-o KEY=VALUE`"},
    {"gguf-unread", kException, "error loading model: ", "llama.cpp cannot load the model: {}",
     "use a newer image with `--pull` or `--image`, or another GGUF file of the model"},
    {"assertion", kException, R"(GGML_ASSERT\(.*\) failed|Assertion `.*' failed)", "an assertion has failed: {}",
     "try a newer image with `--pull` or `--image`, or leave out the flags that were added last"},
    {"cuda", kException, "CUDA (runtime )?error( in .*)?: |CUBLAS_STATUS_|CUDNN_STATUS_|Triton Error \\[CUDA",
     "its log shows {}", kIfKernelsFail},
    // These two match nothing. They stand for an exception, and for a line, that no other signature knows.
    {"exception", kException, "$.^", "its log shows {}", ""},
    {"error", kException, "$.^", "its log shows {}", ""},
});

const RE2& pattern_of(const Signature& signature) {
  static const std::deque<RE2> compiled = [] {
    std::deque<RE2> all;
    for (const Signature& it : kSignatures) all.emplace_back(it.pattern);
    return all;
  }();
  return compiled[static_cast<size_t>(&signature - kSignatures.data())];
}

}  // namespace

std::span<const Signature> signatures() {
  return kSignatures;
}

const Signature* find_signature(std::string_view id) {
  const auto* const found = std::ranges::find(kSignatures, id, &Signature::id);
  return found != kSignatures.end() ? found : nullptr;
}

bool matches(const Signature& signature, const std::string& text) {
  return RE2::PartialMatch(text, pattern_of(signature));
}

const Signature* match_signature(const std::string& error, const std::string& log) {
  const auto* const found = std::ranges::find_if(kSignatures, [&](const Signature& it) {
    return matches(it, error) && (it.after == nullptr || RE2::PartialMatch(log, it.after));
  });
  return found != kSignatures.end() ? found : nullptr;
}

std::string remedy_for(const Signature& signature, const std::string& error) {
  if (signature.blank == nullptr) return signature.remedy;
  const RE2 blank(signature.blank);
  std::string value;
  if (!RE2::PartialMatch(error, blank, &value)) return signature.remedy;
  return replace_all(signature.remedy, blank.CapturingGroupNames().at(1), value);
}

}  // namespace sparkd::core
